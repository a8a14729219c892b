// The keyboard. The help dialog lists these keys.

import { $ } from "./dom.js";
import { choices, negative } from "./labels.js";
import { undo } from "./questions.js";
import { go } from "./route.js";
import { state } from "./store.js";
import { toggleZoom } from "./zoom.js";

const MOVES = {
  ARROWLEFT: [-1, 0],
  ARROWRIGHT: [1, 0],
  ARROWUP: [0, -1],
  ARROWDOWN: [0, 1],
  PAGEUP: [0, -3],
  PAGEDOWN: [0, 3],
  HOME: [-1e9, 0],
  END: [1e9, 0],
};
const ACTIONS = {
  ENTER: (view) => view.answerRest?.(negative()),
  " ": toggleZoom,
  DELETE: (view) => view.answer(""),
  BACKSPACE: (view) => view.answer(""),
  Z: undo,
  M: (view) => view.current && go("search", { like: view.current.id }),
  C: (view) => view.cutHere?.(),
  B: () => document.body.classList.toggle("boxes"),
  Q: () => go("questions"),
  R: () => go("ranking"),
  A: () => go("answers"),
  "/": () => $("#search input").select(),
  "?": () => $("#help").showModal(),
};

export function onKey(event, view) {
  const key = /^Digit\d$/.test(event.code) && !(event.key in ACTIONS) ? event.code.at(-1) : event.key.toUpperCase();
  if (key === "ESCAPE" && event.target.matches("input")) event.target.blur();
  if (!state.labels || state.closed || belongsElsewhere(event, key)) return;
  const given = choices().find((each) => each.key === key);
  if (!(given || key in MOVES || key in ACTIONS)) return;
  event.preventDefault();
  if (key in MOVES) view.move(...MOVES[key]);
  else if (event.repeat)
    return; // a key that is held must not answer unseen photos
  else if (!given) ACTIONS[key](view);
  else if (event.shiftKey && view.answerRest) view.answerRest(given.label);
  else view.answer(given.label);
}

function belongsElsewhere({ target, altKey, ctrlKey, metaKey }, key) {
  const activates = ["ENTER", " "].includes(key) && target.closest("button, a, summary");
  return (
    activates || target.closest("input, select") || $(".sheet[open]") || altKey || ((ctrlKey || metaKey) && key !== "Z")
  );
}
