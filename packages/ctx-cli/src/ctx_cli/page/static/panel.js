// Where the concept stands, beside every view.

import { pictureUrl } from "./api.js";
import { $, element, fill, onSubmit } from "./dom.js";
import { counted, duration, number, range } from "./format.js";
import { choices, isBinary, tinted } from "./labels.js";
import { link } from "./route.js";
import { act, state } from "./store.js";

const ADVICE = {
  early: ["Keep answering", "Two batches or so will show how much answers help."],
  helping: ["More answers still help", "Your last ones changed the matches a good deal."],
  settled: ["It has settled", "Your last answers changed little. This is a good time to finish."],
};
const words = $("#words-text");

export function drawPanel() {
  fill($("#verdict"), state.verdict ? verdict(state.verdict) : unknown());
  fill($("#advice"), state.verdict && advice(...ADVICE[state.advice]));
  $("#advice").dataset.advice = state.advice;
  fill($("#suspects"), state.suspects.length > 0 && suspects(state.suspects));
  $("#meaning").hidden = !(isBinary() && state.readsText);
  if (document.activeElement !== words && !words.disabled) words.value = state.text ?? "";
  fill($("#names"), state.names.length > 0 && [element("h3", {}, "Your yeses look like"), ...state.names.map(name)]);
  fill($("#tally"), tally());
  drawProgress(state.progress);
}

const unknown = () => [
  element("p", { class: "headline faint" }, element("b", {}, "–"), " matches"),
  element("p", { class: "faint" }, "An estimate comes once there is something to look for."),
];
const advice = (title, detail) => [element("strong", {}, title), element("p", {}, detail)];
const name = (text) => element("a", { class: "chip", href: link("search", { text }) }, text);

function verdict({ images, matches, right, missed, caveat }) {
  const wrong = {
    expected: matches - Math.round(right.expected),
    low: matches - right.high,
    high: matches - right.low,
  };
  const parts = Object.entries({ right, wrong, missed });
  const segment = ([kind, { expected }]) => {
    const node = element("span", { class: kind });
    node.style.flexGrow = Math.round(expected);
    return node;
  };
  const row = ([kind, count]) =>
    element(
      "li",
      {},
      element("i", { class: kind }),
      element("b", {}, `≈ ${number(count.expected)}`),
      ` ${kind}`,
      element("span", { class: "faint" }, range(count)),
    );
  return [
    element(
      "a",
      { class: "headline", href: link("ranking") },
      element("b", {}, number(matches)),
      matches === 1 ? " match" : " matches",
      element("span", { class: "faint" }, ` of ${number(images)}`),
    ),
    element("div", { class: "shares" }, parts.map(segment)),
    element("ul", {}, parts.map(row)),
    caveat && element("p", { class: "faint" }, caveat),
  ];
}

function suspects(photos) {
  const pictures = photos.slice(0, 4).map((photo) => element("img", { src: pictureUrl(photo, "small"), alt: "" }));
  const title = counted(photos.length, "answer looks", "answers look");
  return element(
    "a",
    { href: link("answers", { suspect: 1 }) },
    element("strong", {}, `${title} mistaken`),
    element("span", {}, pictures),
  );
}

function tally() {
  const { count, some } = state.skipped;
  const chip = ({ label, title }) =>
    tinted(
      element(
        "a",
        { class: "chip", href: link("answers", { label }) },
        `${title} `,
        element("b", {}, number(state.counts[label])),
      ),
      label,
    );
  return [
    element("h3", {}, "Answers"),
    ...choices().map(chip),
    element("p", { class: "faint" }, `Kept in ${state.table}`),
    count > 0 &&
      element(
        "details",
        { class: "faint" },
        element("summary", {}, `${counted(count, "file")} left out`),
        some.map((line) => element("p", {}, line)),
      ),
  ];
}

function drawProgress({ done, total, seconds_left: left, finished, error }) {
  $("#progress").hidden = finished && !(error && state.questions.length);
  const bar = $("#progress progress");
  if (total && done) bar.value = done / total;
  const read = total === null ? "Getting ready" : `Read ${number(done)} of ${counted(total, "photo")}`;
  $("#progress-text").textContent = error
    ? `${read}, and then: ${error}`
    : read + (left ? ` · about ${duration(left)} left` : "");
}

onSubmit($("#words"), async (fields) => {
  words.disabled = true;
  await act("describe", fields);
  words.disabled = false;
  drawPanel();
});
