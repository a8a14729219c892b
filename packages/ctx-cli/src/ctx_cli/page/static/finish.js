// Saving the concept, and exporting the matches.

import { $, element, onSubmit } from "./dom.js";
import { counted } from "./format.js";
import { isBinary } from "./labels.js";
import { act, quit, request, state } from "./store.js";

const dialog = $("#finish");
const form = $("#export");
const outcome = $("#outcome");

export function drawFinish() {
  const { verdict, progress } = state;
  const partial = progress.finished ? "" : " The rest of the library is still being read.";
  $("#finish-summary").textContent = verdict
    ? `${counted(verdict.matches, "match", "matches")} among ${counted(verdict.images, "photo")}. ${verdict.text}${partial}`
    : "Nothing is ranked yet.";
  $("#command").textContent = state.command;
  $("#saved").textContent = state.saved
    ? `Saved in ${state.file}`
    : state.savable
      ? ""
      : `To save, first ${isBinary() ? "say what to look for" : "find a photo of each class"}.`;
  $("#save").disabled = state.saved || !state.savable;
  $("#quit").textContent = state.savable && !state.saved ? "Save and quit" : "Quit";
  $("button", form).disabled = !verdict;
}

function suggestTarget() {
  const kind = form.elements.kind.value;
  const names = { csv: `${state.name}.csv`, report: `${state.name}.html`, keyword: isBinary() ? state.name : "" };
  form.elements.target.value = names[kind] ?? `${state.name}-matches`;
  $("#export-hint").textContent =
    kind === "keyword"
      ? "In XMP files beside the photos, which stay untouched."
      : `Relative to ${state.folder}. Nothing of yours is overwritten.`;
}

/** Says in the dialog how it went. */
async function attempt(work) {
  dialog.ariaBusy = "true";
  [outcome.textContent, outcome.className] = ["Working…", "faint"];
  try {
    [outcome.textContent, outcome.className] = [await work(), "good"];
  } catch (error) {
    [outcome.textContent, outcome.className] = [error.message, "bad"];
  }
  dialog.ariaBusy = "false";
}

function farewell() {
  const kept = state.saved ? `The concept is in ${state.file}.` : "There was no concept to save.";
  const parts = [
    element("h3", {}, "All done"),
    element("p", {}, `${kept} You can close this tab.`),
    state.saved && element("code", {}, state.command),
  ];
  dialog.close();
  document.body.classList.add("closed");
  document.body.append(element("div", { id: "farewell", class: "empty" }, parts));
}

$("#finish-open").onclick = () => {
  if (!state.labels) return;
  outcome.textContent = "";
  if (!form.elements.target.value) suggestTarget();
  dialog.showModal();
  if (state.stale) act("refit");
};
form.elements.kind.onchange = suggestTarget;
onSubmit(form, (fields) => attempt(async () => (await request("export", fields)).done.join(". ")));
$("#save").onclick = () => attempt(() => request("save").then(() => ""));
$("#quit").onclick = () => attempt(() => quit().then(farewell));
