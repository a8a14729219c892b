// The current photo of a view, as large as the window. The view's keys go on working.

import { $, element } from "./dom.js";
import { Tile } from "./tile.js";

const dialog = $("#zoom");
const caption = element("p");
let view, tile;

export function openZoom(from) {
  if (!from.current) return;
  view = from;
  tile ??= new Tile("large", { answer: (label) => view.answer(label), open: closeZoom }, true);
  dialog.replaceChildren(tile.node, caption);
  dialog.showModal();
  document.activeElement.blur();
  drawZoom();
}

export function drawZoom() {
  const photo = dialog.open && view.current;
  if (!photo) return;
  tile.show(photo, false);
  caption.textContent = photo.path;
}

export const closeZoom = () => dialog.close();
export const toggleZoom = (from) => (dialog.open ? closeZoom() : openZoom(from));
