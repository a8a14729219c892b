// The views that are long lists: the ranking, the answers, and a search.

import { $, element, fill, showEmpty } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { Gallery } from "./gallery.js";
import { choice, choices, isBinary, tinted } from "./labels.js";
import { Pages } from "./pages.js";
import { go, link, route } from "./route.js";
import { act, answer, state } from "./store.js";
import { drawZoom, openZoom } from "./zoom.js";

const LISTS = { ranking: "ranked", answers: "answered", search: "search" };
const STEPS = 1000; // of the slider, whose cube is the share that matches, since the cut is mostly near the top
const section = $("#list");
const slider = $("#cut-slider");
let shown, pages;

export const lists = {
  section,
  get current() {
    return pages?.at(gallery.cursor);
  },
  move(across, down) {
    gallery.cursor = Math.max(0, Math.min(pages.total - 1, gallery.cursor + across + down * gallery.layout.columns));
    gallery.reveal(gallery.cursor);
  },
  answer(label) {
    if (!this.current) return;
    give(label, this.current);
    const { view, query } = route();
    const leaves = view === "answers" && (query.suspect || !label || (query.label && query.label !== label));
    if (!leaves) this.move(1, 0); // or else the next photo takes this one's place
  },
  cutHere() {
    if (hasCut()) cutAt(gallery.cursor + 1);
  },
  draw() {
    const { view, query } = route();
    if (shown !== location.hash) {
      shown = location.hash;
      pages = query.suspect ? suspects : new Pages({ ...query, list: LISTS[view] }, redraw);
      gallery.reset();
    }
    drawBar(view, query);
    drawCut();
    drawEmpty(view, query);
    const matches = hasCut() ? state.verdict.matches : null;
    pages.need(
      ...gallery.draw(pages, matches, `${counted(gallery.preview ?? matches ?? 0, "match", "matches")} above`),
      state.version,
    );
  },
};

/** They come with the state, so there is nothing to fetch. */
const suspects = {
  get total() {
    return state.suspects.length;
  },
  at: (index) => state.suspects[index],
  need() {},
};

const gallery = new Gallery($("#gallery"), {
  answer: give,
  open: () => (redraw(), openZoom(lists)),
  cut: cutAt,
  changed: redraw,
});

function redraw() {
  if (section.hidden || !state.labels) return;
  lists.draw();
  drawZoom();
}

/** Giving a suspect the answer that it has says that it was meant. */
function give(label, photo) {
  answer([photo], label, pages === suspects);
}

const hasCut = () => route().view === "ranking" && !route().query.label && Boolean(state.verdict);

async function cutAt(matches) {
  await act("cut", { matches });
  gallery.preview = null;
  redraw();
}

function drawBar(view, query) {
  const filter = (title, own, label) => {
    const href = link(view, own);
    return tinted(
      element("a", { class: "chip", href, ariaCurrent: href === location.hash ? "true" : null }, title),
      label,
    );
  };
  const titles = {
    ranking: "Ranking",
    answers: "Your answers",
    search: query.text ? ["Photos of ", element("em", {}, query.text)] : "More like this",
  };
  const filters = {
    ranking: isBinary()
      ? []
      : [filter("All"), ...state.labels.map((label) => filter(choice(label).title, { label }, label))],
    answers: [
      filter("All"),
      ...choices().map(({ label, title }) => filter(`${title} ${number(state.counts[label])}`, { label }, label)),
      (state.suspects.length > 0 || query.suspect) && filter(`Look mistaken ${state.suspects.length}`, { suspect: 1 }),
    ],
  };
  fill($("#list-title"), titles[view]);
  fill(
    $("#filters"),
    filters[view],
    query.suspect &&
      state.suspects.length > 0 &&
      element("span", { class: "faint" }, "Answer again, to keep or to correct."),
  );
  $("#adopt").hidden = !(view === "search" && query.text && isBinary() && query.text !== state.text);
  $("#rerank").hidden = !(view === "ranking" && state.stale);
}

function drawCut() {
  $("#cut").hidden = !hasCut();
  if (!hasCut()) return;
  const { matches, images } = state.verdict;
  if (gallery.preview === null && matches !== sliderMatches()) slider.value = STEPS * Math.cbrt(matches / images);
  const likely = gallery.preview === null ? `, from ${percent(state.threshold)} likely` : "";
  $("#cut-text").value = slider.ariaValueText = counted(gallery.preview ?? matches, "match", "matches") + likely;
  $("#cut-reset").disabled = !state.moved;
}

function drawEmpty(view, query) {
  if (pages.total) showEmpty(section);
  else if (pages.error) showEmpty(section, "That did not work", pages.error.message, "failed");
  else if (state.progress.error) showEmpty(section, "The library could not be read", state.progress.error, "failed");
  else if (pages.total === null || view === "search")
    showEmpty(section, "Searching", query.text ? "The first words take a few seconds." : "", "busy");
  else if (view === "answers")
    showEmpty(
      section,
      query.suspect ? "No answer looks mistaken" : "No such answers yet",
      "Your answers gather here, and can be changed.",
    );
  else if (state.verdict) showEmpty(section, "No photo is in this class yet", "Search for one, and answer it.");
  else
    showEmpty(
      section,
      "Nothing is ranked yet",
      isBinary() ? "Say what to look for, or say yes to a photo." : "Find one photo of each class.",
    );
  $("#gallery").classList.toggle("vacant", !pages.total);
}

const sliderMatches = () => Math.round(state.verdict.images * (slider.value / STEPS) ** 3);

slider.oninput = () => {
  gallery.preview = sliderMatches();
  gallery.reveal(gallery.preview, true);
};
slider.onchange = () => cutAt(sliderMatches());
slider.onpointerup = () => slider.blur();
$("#cut-show").onclick = () => gallery.reveal((gallery.cursor = state.verdict.matches), true);
$("#cut-reset").onclick = () => cutAt(null);
$("#rerank").onclick = () => act("refit");
$("#adopt").onclick = async () => (await act("describe", { text: route().query.text })) && go("questions");
