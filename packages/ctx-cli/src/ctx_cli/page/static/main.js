// Draws the view that the URL names, whenever it or the state changes.

import { $, onSubmit } from "./dom.js";
import { drawFinish } from "./finish.js";
import { onKey } from "./keys.js";
import { isBinary } from "./labels.js";
import { lists } from "./lists.js";
import { drawPanel } from "./panel.js";
import { questions } from "./questions.js";
import { go, route } from "./route.js";
import { act, state, subscribe, watch } from "./store.js";
import { closeZoom, drawZoom } from "./zoom.js";

const search = $("#search");
const currentView = () => (route().view === "questions" ? questions : lists);

function draw() {
  document.title = `${state.name} · ctx label`;
  document.body.dataset.kind = isBinary() ? "binary" : "classes";
  $("#name").textContent = state.name;
  search.hidden = !state.readsText;
  for (const tab of $("nav").children) tab.ariaCurrent = tab.hash === `#${route().view}` ? "page" : null;
  for (const view of [questions, lists]) view.section.hidden = view !== currentView();
  currentView().draw();
  drawPanel();
  drawFinish();
  drawZoom();
}

addEventListener("hashchange", () => {
  closeZoom();
  search.elements.text.value = route().query.text ?? "";
  if (!state.labels) return;
  if (state.stale) act(route().view === "questions" ? "next" : "refit");
  draw();
});
addEventListener("keydown", (event) => onKey(event, currentView()));
addEventListener("click", ({ target, detail }) => {
  if (detail) target.closest("button, a")?.blur(); // or Enter and Space would press it again
  if (target.matches("dialog#zoom, [data-close]")) target.closest("dialog").close();
});
onSubmit(search, ({ text }) => {
  if (text.trim()) go("search", { text: text.trim() });
  search.elements.text.blur();
});
$("#help-open").onclick = () => $("#help").showModal();

subscribe(draw);
watch();
