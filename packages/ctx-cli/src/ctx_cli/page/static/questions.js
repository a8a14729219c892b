// The batch of questions. Once each has an answer, the next batch comes.

import { $, element, fill, onSubmit, showEmpty } from "./dom.js";
import { choice, isBinary, negative, tinted } from "./labels.js";
import { act, answer, pending, publish, state } from "./store.js";
import { Tile } from "./tile.js";
import { openZoom } from "./zoom.js";

const section = $("#questions");
const batch = $("#batch");
let tiles = [];
let chosen = null; // where the user is. The current photo is that one if they `stay`, or else the next open one.
let advancing = false;

const isOpen = (photo) => !photo.answer && !pending.has(photo.id);

export const questions = {
  section,
  get current() {
    const from = Math.max(
      0,
      state.questions.findIndex((photo) => photo.id === chosen?.id),
    );
    const turn = [...state.questions.slice(from), ...state.questions.slice(0, from)];
    return chosen?.stay && turn[0]?.id === chosen.id ? turn[0] : turn.find(isOpen);
  },
  move(across, down) {
    const columns = getComputedStyle(batch).gridTemplateColumns.split(" ").length;
    const photo = state.questions[state.questions.indexOf(this.current) + across + down * columns];
    if (photo) this.select(photo.id);
  },
  select(id) {
    chosen = { id, stay: true };
    this.draw();
  },
  answer(label, photo = this.current) {
    if (!photo) return;
    chosen = { id: photo.id, stay: !label };
    answer([photo], label);
  },
  answerRest(label) {
    const open = state.questions.filter(isOpen);
    chosen = null;
    if (open.length) answer(open, label);
  },
  draw() {
    drawPrompt();
    drawTiles();
    drawRest();
    if (state.questions.length && state.questions.every((photo) => photo.answer)) advance();
  },
};

export async function undo() {
  const reply = await act("undo");
  if (reply?.undone.length) chosen = { id: reply.undone[0], stay: true };
  publish();
}

async function advance() {
  if (advancing || state.offline) return;
  advancing = true;
  const reply = await act("next");
  setTimeout(() => (advancing = false), reply ? 0 : 5000);
}

function drawPrompt() {
  const { progress, text, verdict } = state;
  const blank = isBinary() && !verdict && !text && state.questions.length > 0;
  const what = text ?? state.name;
  const ask = isBinary() ? ["Is this ", element("em", {}, what), "?"] : "Which is this?";
  fill($("#prompt"), section.ariaBusy === "true" ? "Reading your words…" : blank ? "What are you looking for?" : ask);
  const appears = $("#start").hidden && blank && state.readsText;
  $("#start").hidden = !(blank && state.readsText);
  if (appears) $("#start input").focus(); // or the user's first words would be taken for answers
  $("#prompt").style.visibility = state.questions.length ? "" : "hidden";
  $("#undo").disabled = !state.canUndo;
  if (state.questions.length) showEmpty(section);
  else if (progress.error) showEmpty(section, "The library could not be read", progress.error, "failed");
  else if (!progress.finished)
    showEmpty(section, "Looking at your photos", "The first questions come as soon as a few dozen are read.", "busy");
  else showEmpty(section, "Nothing is left to ask", "Every photo is answered, or is a near copy of one that is.");
}

function drawTiles() {
  const current = questions.current;
  if (tiles.map((tile) => tile.photo.id).join() !== state.questions.map((photo) => photo.id).join()) {
    for (const tile of tiles) tile.remove();
    tiles = state.questions.map(({ id }, index) => {
      const open = () => (questions.select(id), openZoom(questions));
      return new Tile("medium", { open, answer: (label) => questions.answer(label, state.questions[index]) });
    });
    batch.append(...tiles.map((tile) => tile.node));
  }
  batch.hidden = !tiles.length;
  tiles.forEach((tile, index) => {
    const photo = state.questions[index];
    const arrives = photo === current && !tile.node.classList.contains("current");
    tile.show(photo, photo === current);
    if (arrives) tile.node.scrollIntoView({ block: "nearest" });
  });
}

function drawRest() {
  const rest = (label, title, key) =>
    tinted(element("button", { onclick: () => questions.answerRest(label) }, title, element("kbd", {}, key)), label);
  const buttons = [
    isBinary() && rest("yes", "Yes to the rest", "⇧Y"),
    rest(negative(), isBinary() ? "No to the rest" : `${choice("none").title} for the rest`, "Enter"),
    rest("skip", "Skip the rest", "⇧S"),
  ];
  fill($("#rest"), tiles.length > 0 && buttons);
}

$("#undo").onclick = undo;
onSubmit($("#start"), async (fields) => {
  section.ariaBusy = "true";
  document.activeElement.blur();
  publish();
  await act("describe", fields);
  section.ariaBusy = "false";
  publish();
});
