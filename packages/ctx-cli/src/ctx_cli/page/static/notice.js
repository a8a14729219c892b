// One message at a time, above everything, dialogs too.

import { $ } from "./dom.js";

const SHOWN_MS = 9000;
const node = $("#notice");
let timer;

export function notify(message) {
  node.textContent = message;
  node.togglePopover(false);
  node.togglePopover(true);
  clearTimeout(timer);
  timer = setTimeout(() => node.togglePopover(false), SHOWN_MS);
}

node.addEventListener("click", () => node.togglePopover(false));
