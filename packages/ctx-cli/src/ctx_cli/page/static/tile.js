// One photo, with its region, its answer and the buttons that give one.

import { pictureUrl } from "./api.js";
import { element, fill, icon } from "./dom.js";
import { percent } from "./format.js";
import { choice, choices, isBinary, tinted } from "./labels.js";
import { go } from "./route.js";
import { pending } from "./store.js";

export class Tile {
  /** `on` has `answer(label)`, `open()` and perhaps `cut()`. With `scored` it says what the concept thinks. */
  constructor(size, on, scored) {
    Object.assign(this, { size, scored });
    this.image = element("img", { decoding: "async", draggable: false });
    this.image.onload = () => this.#loaded("loaded");
    this.image.onerror = () => this.#loaded("lost");
    this.region = element("span", { class: "region" });
    this.frame = element("span", { class: "frame" }, this.image, this.region);
    this.badge = element("span", { class: "badge" });
    this.score = element("span", { class: "score" });
    this.picture = element("button", { class: "picture", tabIndex: -1, onclick: on.open }, this.frame);
    this.buttons = choices().map((each) => answerButton(each, on.answer));
    const tools = [
      tool("like", "More like this (M)", () => go("search", { like: this.photo.id })),
      on.cut && tool("cut", "Cut after this (C)", on.cut),
    ];
    this.node = element("figure", { class: "tile" }, this.picture, this.badge, this.score);
    this.node.append(element("div", { class: "tools" }, tools), element("div", { class: "choices" }, this.buttons));
  }

  show(photo, current) {
    if (photo.id !== this.photo?.id) {
      this.node.dataset.picture = "loading";
      this.image.src = pictureUrl(photo, this.size);
    }
    this.photo = photo;
    this.picture.title = photo.path;
    this.image.alt = photo.name;
    Object.assign(this.node.dataset, { id: photo.id, answer: photo.answer });
    this.node.classList.toggle("current", current);
    this.node.classList.toggle("pending", pending.has(photo.id));
    tinted(this.node, photo.answer);
    const given = photo.answer && choice(photo.answer);
    fill(this.badge, given && [given.icon && icon(given.icon), given.title]);
    fill(this.score, this.scored && photo.label && (!given || given.label === "skip") && opinion(photo));
    for (const button of this.buttons) button.ariaPressed = button.value === photo.answer;
    this.#mark(photo.match || !this.scored ? photo.region : null);
  }

  /** Also cancels its download, so that scrolling fast leaves no queue behind. */
  remove() {
    this.image.onerror = null;
    this.image.removeAttribute("src");
    this.node.remove();
  }

  #loaded(outcome) {
    this.node.dataset.picture = outcome;
    this.frame.style.setProperty("--ratio", this.image.naturalWidth / this.image.naturalHeight || 1);
  }

  #mark(region) {
    this.region.hidden = !region;
    if (!region) return;
    const [left, top, right, bottom] = region;
    this.region.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  }
}

function opinion({ label, probability, match }) {
  return percent(probability) + (match && !isBinary() ? ` ${label}` : "");
}

function answerButton({ label, title, key, icon: name }, answer) {
  const parts = [name && icon(name), element("span", {}, title), key && element("kbd", {}, key)];
  const button = element(
    "button",
    { value: label, ariaLabel: title, title: key ? `${title} (${key})` : title, onclick: () => answer(label) },
    parts,
  );
  return tinted(button, label);
}

const tool = (name, title, onclick) => element("button", { title, ariaLabel: title, onclick }, icon(name));
