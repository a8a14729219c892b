// A grid that draws only the photos in view, with the cut as a line that can be dragged.

import { element, icon } from "./dom.js";
import { Layout } from "./layout.js";
import { Tile } from "./tile.js";

export class Gallery {
  #tiles = new Map();
  #dragging = false;
  cursor = 0;
  preview = null; // where the cut would fall if it were let go

  /** `on` has `answer(label, photo)`, `open()`, `cut(matches)` and `changed()`. */
  constructor(node, on) {
    Object.assign(this, { node, on });
    this.caption = element("span");
    this.line = element(
      "div",
      { class: "cut-line", title: "Drag onto the last photo that should match" },
      element("span", {}, icon("grip"), this.caption),
    );
    this.sheet = node.appendChild(element("div", { class: "sheet-of-photos" }, this.line));
    node.addEventListener("scroll", on.changed, { passive: true });
    new ResizeObserver(on.changed).observe(node);
    this.line.onpointerdown = (event) => (this.line.setPointerCapture(event.pointerId), (this.#dragging = true));
    this.line.onpointermove = (event) => this.#dragging && this.#drag(event);
    this.line.onpointerup = () => this.preview !== null && on.cut(this.preview);
    this.line.onlostpointercapture = () => (this.#dragging = false);
  }

  reset() {
    for (const tile of this.#tiles.values()) tile.remove();
    this.#tiles.clear();
    this.cursor = this.node.scrollTop = 0;
  }

  /** Draws `pages`, of which `cut` are above the line. Gives the span of indices that it wants. */
  draw(pages, cut, caption) {
    const total = pages.total ?? 0;
    const layout = (this.layout = new Layout(
      total,
      total && cut !== null ? Math.min(cut, total) : null,
      this.sheet.clientWidth,
      this.node.clientHeight,
    ));
    this.sheet.style.height = `${layout.extent}px`;
    this.sheet.style.setProperty("--size", `${layout.width}px`);
    this.sheet.style.setProperty("--height", `${layout.height}px`);
    this.cursor = Math.max(0, Math.min(this.cursor, total - 1));
    const first = layout.indexAt(0, this.#top - 2 * layout.pitch);
    const last = layout.indexAt(Infinity, this.#top + layout.viewport + 2 * layout.pitch);
    for (const [index, tile] of this.#tiles) {
      if (index < first || index > last || index >= total || !pages.at(index))
        (this.#tiles.delete(index), tile.remove());
    }
    for (let index = first; index <= last && index < total; index++) {
      if (pages.at(index)) this.#drawTile(index, pages.at(index));
    }
    this.line.hidden =
      layout.cut === null || (!this.#dragging && Math.abs(layout.cutTop - this.#top) > 2 * layout.viewport);
    this.caption.textContent = caption;
    if (!this.line.hidden) this.#put(this.line, { left: 0, top: layout.cutTop });
    return [first, last];
  }

  reveal(index, centred = false) {
    const { viewport, pitch, speed } = this.layout;
    const { top } = this.layout.place(index);
    const wanted = centred ? top - (viewport - pitch) / 2 : Math.min(top, Math.max(this.#top, top + pitch - viewport));
    this.node.scrollTop = wanted / speed;
    this.on.changed();
  }

  get #top() {
    return this.node.scrollTop * this.layout.speed;
  }

  #drawTile(index, photo) {
    if (!this.#tiles.has(index)) {
      const tile = new Tile(
        devicePixelRatio > 1.5 ? "medium" : "small",
        {
          answer: (label) => ((this.cursor = index), this.on.answer(label, tile.photo)),
          open: () => ((this.cursor = index), this.on.open()),
          cut: this.layout.cut === null ? null : () => this.on.cut(index + 1),
        },
        true,
      );
      this.#tiles.set(index, tile);
      this.sheet.append(tile.node);
    }
    const tile = this.#tiles.get(index);
    tile.show(photo, index === this.cursor);
    tile.node.dataset.index = index;
    tile.node.classList.toggle("below", this.layout.cut !== null && index >= (this.preview ?? this.layout.cut));
    this.#put(tile.node, this.layout.place(index));
  }

  #put(node, { left, top }) {
    node.style.translate = `${left}px ${top - this.#top + this.node.scrollTop}px`;
  }

  #drag({ clientX, clientY }) {
    const { left, top } = this.sheet.getBoundingClientRect();
    const y = clientY - top - this.node.scrollTop + this.#top;
    this.preview = this.layout.indexAt(clientX - left, y) + 1;
    this.on.changed();
  }
}
