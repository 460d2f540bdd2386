// A view of rows of bars that zooms, pans and selects: the flame graph and the timeline.

import { make, onDrag, showTooltip } from "./dom.js";
import { firstAbove, paintRows, ROW_HEIGHT } from "./paint.js";
import { isDark, onRecolour } from "./palette.js";
import { getRange, set, watch } from "./state.js";

/** @import { Row } from "./paint.js" */
/** @typedef {{y: number, index: number}} Bar */

/** The height that a view starts with at most. */
export const MOST_ROWS = 24;

export class Bars {
  /** @type {Row[]} */
  rows = [];
  /** @type {[number, number]} */
  extent = [0, 1];
  /** @type {Bar | undefined} */
  selected;
  /** @type {number | null} A position to mark with a line. */
  mark = null;
  #frame = 0;

  /**
   * @param {HTMLElement} box
   * @param {"zoom" | "time"} key Where the state holds the visible range.
   * @param {string} name
   */
  constructor(box, key, name) {
    this.box = box;
    this.key = key;
    this.canvas = make("canvas", { tabIndex: 0, ariaLabel: name });
    this.spacer = make("div", {}, this.canvas);
    box.append(this.spacer);
    box.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(box);
    onRecolour(() => this.redraw());
    watch([key], () => this.redraw());
    this.#followPointer();
    this.canvas.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.#press(event.key)) event.preventDefault();
    });
  }

  /**
   * @param {Row[]} rows
   * @param {[number, number]} extent
   */
  show(rows, [from, to], visibleRows = rows.length) {
    Object.assign(this, { rows, extent: [from, Math.max(to, from + 1)], selected: undefined });
    this.spacer.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.box.style.height = `${Math.min(visibleRows, MOST_ROWS) * ROW_HEIGHT}px`;
    this.redraw();
  }

  get range() {
    return getRange(this.key) ?? this.extent;
  }

  /** Shows a range, as far as the extent allows. */
  set range([from, to]) {
    const [first, last] = this.extent;
    const length = Math.max(to - from, 1, last * 1e-14);
    const start = Math.max(first, Math.min(from, last - length));
    set({ [this.key]: length >= last - first ? "" : [start, start + length] });
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#draw();
    });
  }

  #draw() {
    const { canvas, box, selected, range } = this;
    const [width, height] = [box.clientWidth, box.clientHeight].map((size) =>
      Math.round(size * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    canvas.style.height = `${box.clientHeight}px`;
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const first = Math.floor(box.scrollTop / ROW_HEIGHT);
    const rows = this.rows.slice(first, first + Math.ceil(box.clientHeight / ROW_HEIGHT) + 1);
    paintRows(context, rows, range, first * ROW_HEIGHT - box.scrollTop);
    /** @param {number} position */
    const x = (position) =>
      Math.max(-2, Math.min(width + 2, ((position - range[0]) / (range[1] - range[0])) * width));
    context.lineWidth = 1.5 * devicePixelRatio;
    context.strokeStyle = isDark() ? "#fff" : "#000";
    if (selected) {
      const [left, right] = this.#ends(selected).map(x);
      const top = (selected.y * ROW_HEIGHT - box.scrollTop) * devicePixelRatio;
      context.strokeRect(left, top, right - left, ROW_HEIGHT * devicePixelRatio - 1);
    }
    context.fillStyle = "#e5484d";
    if (this.mark !== null) context.fillRect(x(this.mark) - 1, 0, 2, height);
  }

  /** @param {Bar} bar */
  #ends({ y, index }) {
    return [this.rows[y].start[index], this.rows[y].end[index]];
  }

  /** @param {MouseEvent} event */
  #positionOf(event) {
    const [from, to] = this.range;
    return from + (event.offsetX / this.canvas.clientWidth) * (to - from);
  }

  /** @param {MouseEvent} event */
  #barAt(event) {
    const y = Math.floor((event.offsetY + this.box.scrollTop) / ROW_HEIGHT);
    const row = this.rows[y];
    if (!row) return undefined;
    const position = this.#positionOf(event);
    const reach = (this.range[1] - this.range[0]) / this.canvas.clientWidth;
    const index = firstAbove(row.end, position);
    if (row.start[index] <= position + reach) return { y, index };
    return row.end[index - 1] >= position - reach ? { y, index: index - 1 } : undefined;
  }

  /** @param {Bar} bar */
  #select(bar) {
    this.selected = bar;
    const fn = this.rows[bar.y].fn?.(this.rows[bar.y].item[bar.index]);
    if (fn !== undefined) set({ function: fn });
    this.redraw();
  }

  /** @param {Bar} bar */
  #zoomTo(bar) {
    const [from, to] = this.#ends(bar);
    const margin = this.key === "time" ? (to - from) / 20 : 0;
    this.range = [from - margin, to + margin];
  }

  /**
   * @param {number} factor
   * @param {number} around
   */
  #zoomBy(factor, around) {
    const [from, to] = this.range;
    this.range = [around - (around - from) * factor, around + (to - around) * factor];
  }

  /** @param {number} part Of the visible range. */
  #pan(part, [from, to] = this.range) {
    this.range = [from + part * (to - from), to + part * (to - from)];
  }

  #followPointer() {
    const { canvas } = this;
    canvas.addEventListener("pointermove", (event) => {
      const bar = event.buttons ? undefined : this.#barAt(event);
      showTooltip(bar && this.rows[bar.y].describe(bar.index), event.clientX, event.clientY);
    });
    for (const type of ["pointerleave", "blur"]) canvas.addEventListener(type, () => showTooltip());
    onDrag(canvas, (down) => {
      const [range, bar] = [this.range, this.#barAt(down)];
      return {
        move: (by) => this.#pan(-by / canvas.clientWidth, range),
        end: (dragged) => {
          if (dragged || !bar) return;
          this.#select(bar);
          this.#zoomTo(bar);
        },
      };
    });
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.#zoomBy(1.005 ** event.deltaY, this.#positionOf(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#pan(event.deltaX / canvas.clientWidth);
      else return;
      event.preventDefault();
    });
  }

  /** @param {string} key Tells whether it means anything here. */
  #press(key) {
    const [from, to] = this.range;
    const [left, right] = this.selected ? this.#ends(this.selected) : [from, to];
    const middle = Math.max(from, Math.min(to, (Math.max(left, from) + Math.min(right, to)) / 2));
    if (key === "w" || key === "+" || key === "=") this.#zoomBy(1 / 1.5, middle);
    else if (key === "s" || key === "-") this.#zoomBy(1.5, middle);
    else if (key === "a" || key === "d") this.#pan(key === "a" ? -0.2 : 0.2);
    else if (key === "Enter" && this.selected) this.#zoomTo(this.selected);
    else if (key.startsWith("Arrow")) this.#step(key, Math.max(left, from));
    else return false;
    return true;
  }

  /**
   * @param {string} arrow
   * @param {number} position
   */
  #step(arrow, position) {
    let { y, index } = this.selected ?? { y: -1, index: 0 };
    if (this.selected && (arrow === "ArrowLeft" || arrow === "ArrowRight")) {
      index += arrow === "ArrowLeft" ? -1 : 1;
    } else {
      const direction = arrow === "ArrowUp" && this.selected ? -1 : 1;
      do y += direction;
      while (this.rows[y]?.end.length === 0);
      if (!this.rows[y]) return;
      index = Math.min(firstAbove(this.rows[y].end, position), this.rows[y].end.length - 1);
    }
    if (this.rows[y].end[index] === undefined) return;
    this.#select({ y, index });
    const [[from, to], [left, right]] = [this.range, this.#ends({ y, index })];
    if (right <= from || left >= to) this.#pan((left - from) / (to - from));
    const { box } = this;
    box.scrollTop = Math.min(
      y * ROW_HEIGHT,
      Math.max(box.scrollTop, (y + 1) * ROW_HEIGHT - box.clientHeight),
    );
    const corner = box.getBoundingClientRect();
    const x = Math.max(0, ((left - this.range[0]) / (to - from)) * corner.width);
    showTooltip(
      this.rows[y].describe(index),
      corner.left + x,
      corner.top + (y + 0.5) * ROW_HEIGHT - box.scrollTop,
    );
  }
}
