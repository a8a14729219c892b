// Where each of any number of photos lies in a grid that the cut parts in two.

const CELL = 190;
const GAP = 10;
const CUT = 56;
const TALLEST = 8e6; // browsers cannot scroll much further, so a taller grid moves faster than its scrollbar

export class Layout {
  /** `cut` photos lie above the line, or there is no line if it is null. */
  constructor(total, cut, width, viewport) {
    Object.assign(this, { total, cut, viewport });
    this.columns = Math.max(2, Math.round(width / (CELL + GAP)));
    this.width = (width - GAP * (this.columns - 1)) / this.columns;
    this.height = Math.round(this.width * 0.8);
    this.pitch = this.height + GAP;
    this.cutTop = cut === null ? Infinity : Math.ceil(cut / this.columns) * this.pitch;
    const whole = this.place(total + this.columns - 1).top + GAP;
    this.extent = Math.min(whole, TALLEST);
    this.speed = whole > TALLEST ? (whole - viewport) / (TALLEST - viewport) : 1;
  }

  place(index) {
    const [position, start] =
      this.cut !== null && index >= this.cut ? [index - this.cut, this.cutTop + CUT] : [index, 0];
    const left = (position % this.columns) * (this.width + GAP);
    return { left, top: start + Math.floor(position / this.columns) * this.pitch };
  }

  /** The index of the photo at a point, or of the nearest. */
  indexAt(left, top) {
    const below = top >= this.cutTop + CUT;
    const row = Math.floor((below ? top - this.cutTop - CUT : top) / this.pitch);
    const index = row * this.columns + Math.min(this.columns - 1, Math.max(0, Math.floor(left / (this.width + GAP))));
    return Math.max(
      0,
      Math.min(this.total - 1, below ? this.cut + index : Math.min(index, (this.cut ?? Infinity) - 1)),
    );
  }
}
