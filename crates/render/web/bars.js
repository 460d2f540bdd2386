// A view of rows of bars that zooms, pans and selects: the flame graph and the timeline.

import { make, onDrag, showTooltip } from "./dom.js";
import { eachVisible, firstAbove, paintRows, ROW_HEIGHT } from "./paint.js";
import { cssColour, isDark, onRecolour, pixel } from "./palette.js";
import { matches } from "./search.js";
import { amend, get, getRange, set, watch } from "./state.js";

/** @import { Row } from "./paint.js" */
/** @import { Changes, GraphKey } from "./state.js" */
/** @typedef {{y: number, index: number}} Bar */

/** The bars of each row whose function is a wanted one, worked out once for as long as those stay the same. */
class Marks {
  /** @type {WeakMap<Row, {start: Float64Array, end: Float64Array}>} */
  #known = new WeakMap();

  /** @param {{size: number, has(fn: number): boolean}} wanted */
  constructor(wanted) {
    this.wanted = wanted;
  }

  /** @param {Row} row */
  of(row) {
    const { fn, item } = row;
    if (!fn || this.wanted.size === 0) return undefined;
    if (!this.#known.has(row)) {
      /** @type {number[]} */
      const bars = [];
      for (let index = 0; index < item.length; index++)
        if (this.wanted.has(fn(item[index]))) bars.push(index);
      const [start, end] = [row.start, row.end].map(
        (all) => new Float64Array(bars.map((index) => all[index])),
      );
      this.#known.set(row, { start, end });
    }
    return this.#known.get(row);
  }
}

/** The height that a view starts with at most. */
export const MOST_ROWS = 24;

export class Bars {
  /** @type {Row[]} */
  rows = [];
  /** @type {[number, number]} */
  extent = [0, 1];
  /** @type {number | null} A position to mark with a line. */
  mark = null;
  #frame = 0;
  /** The row at the top unless the URL names one, and where the box was last scrolled to. */
  #firstRow = 0;
  #scrolled = 0;
  #searched = new Marks(matches);
  #chosen = new Marks(new Set());

  /**
   * @param {HTMLElement} box
   * @param {Record<"range" | "bar" | "scroll", GraphKey>} keys Where the state holds each.
   * @param {string} name
   */
  constructor(box, keys, name) {
    this.box = box;
    this.keys = keys;
    this.canvas = make("canvas", { tabIndex: 0, ariaLabel: name });
    this.spacer = make("div", {}, this.canvas);
    box.append(this.spacer);
    box.addEventListener("scroll", () => {
      if (box.scrollTop !== this.#scrolled) amend({ [keys.scroll]: Math.round(box.scrollTop) });
    });
    new ResizeObserver(() => this.redraw()).observe(box);
    onRecolour(() => this.redraw());
    watch([keys.range, keys.bar], () => this.redraw());
    watch([keys.scroll], () => this.#scroll());
    watch(["search", "function"], () => {
      this.#searched = new Marks(matches);
      this.#chosen = new Marks(new Set(get("function") ? [Number(get("function"))] : []));
      this.redraw();
    });
    this.#followPointer();
    this.canvas.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.#press(event.key)) event.preventDefault();
    });
  }

  /**
   * @param {Row[]} rows
   * @param {[number, number]} extent
   */
  show(rows, [from, to], visibleRows = rows.length, firstRow = 0) {
    Object.assign(this, { rows, extent: [from, Math.max(to, from + 1)] });
    this.spacer.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.box.style.height = `${Math.min(visibleRows, MOST_ROWS) * ROW_HEIGHT}px`;
    this.#firstRow = firstRow;
    this.#scroll();
  }

  #scroll() {
    const wanted = Number(get(this.keys.scroll) || this.#firstRow * ROW_HEIGHT);
    if (Math.round(this.box.scrollTop) !== wanted) this.box.scrollTop = wanted;
    this.#scrolled = this.box.scrollTop;
    this.redraw();
  }

  get range() {
    return getRange(this.keys.range) ?? this.extent;
  }

  /** @returns {Bar | undefined} */
  get selected() {
    const [y, index] = get(this.keys.bar).split("_").map(Number);
    return this.rows[y]?.end[index] === undefined ? undefined : { y, index };
  }

  /**
   * The change that shows a range, as far as the extent allows.
   * @param {number[]} range
   * @returns {Changes}
   */
  showing([from, to]) {
    const [first, last] = this.extent;
    const length = Math.max(to - from, 1, last * 1e-14);
    const start = Math.max(first, Math.min(from, last - length));
    return { [this.keys.range]: length >= last - first ? "" : [start, start + length] };
  }

  /**
   * The changes that select a bar and its function, and scroll to its row.
   * @param {Bar} bar
   * @param {number} margin How many rows around it should be in view too.
   * @returns {Changes}
   */
  selecting({ y, index }, margin = 0) {
    const { scrollTop, clientHeight } = this.box;
    const lowest = Math.min(y + 1 + margin, this.rows.length) * ROW_HEIGHT - clientHeight;
    const scroll = Math.max(0, Math.min((y - margin) * ROW_HEIGHT, Math.max(scrollTop, lowest)));
    const fn = this.rows[y].fn?.(this.rows[y].item[index]);
    return {
      [this.keys.bar]: [y, index],
      ...(scroll !== scrollTop && { [this.keys.scroll]: scroll }),
      ...(fn !== undefined && { function: fn }),
    };
  }

  /**
   * The change that zooms to a bar.
   * @param {Bar} bar
   * @param {number} margin What is shown on each side, as a part of the bar's length.
   */
  zoomingTo(bar, margin = this.keys.range === "time" ? 0.05 : 0) {
    const [from, to] = this.#ends(bar);
    return this.showing([from - margin * (to - from), to + margin * (to - from)]);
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
    this.#paintMarks(context, rows, first * ROW_HEIGHT - box.scrollTop);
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

  /**
   * Shows the matches that are too short for a pixel of their own, and underlines the selected function.
   * @param {CanvasRenderingContext2D} context
   * @param {Row[]} rows
   * @param {number} top
   */
  #paintMarks(context, rows, top) {
    const [{ range, canvas }, ratio] = [this, devicePixelRatio];
    rows.forEach((row, y) => {
      const bottom = Math.round((top + (y + 1) * ROW_HEIGHT) * ratio) - 1;
      /** @type {(marks: Marks, colour: string, height: number, widest: number) => void} */
      const paint = (marks, colour, height, widest) => {
        const bars = marks.of(row);
        if (!bars) return;
        context.fillStyle = colour;
        eachVisible(bars, range, canvas.width, (left, width) => {
          if (width <= widest * ratio) context.fillRect(left, bottom, width, -height * ratio);
        });
      };
      paint(this.#searched, cssColour(pixel("match", 0.9)), ROW_HEIGHT - 1, 2);
      paint(this.#chosen, isDark() ? "#fff" : "#000", 2, Infinity);
    });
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

  /**
   * @param {number} factor
   * @param {number} around
   */
  #zoomBy(factor, around) {
    const [from, to] = this.range;
    set(this.showing([around - (around - from) * factor, around + (to - around) * factor]), this);
  }

  /**
   * The change that moves the visible range.
   * @param {number} part Of its length.
   */
  #panning(part, [from, to] = this.range) {
    return this.showing([from + part * (to - from), to + part * (to - from)]);
  }

  #followPointer() {
    const { canvas } = this;
    canvas.addEventListener("pointermove", (event) => {
      const bar = event.buttons ? undefined : this.#barAt(event);
      showTooltip(bar && this.rows[bar.y].describe(bar.index), event.clientX, event.clientY);
    });
    canvas.addEventListener("pointerleave", () => showTooltip());
    onDrag(canvas, (down) => {
      const [range, bar] = [this.range, this.#barAt(down)];
      return {
        move: (by) => set(this.#panning(-by / canvas.clientWidth, range), down),
        end: (dragged) => {
          if (!dragged && bar) set({ ...this.selecting(bar), ...this.zoomingTo(bar) });
        },
      };
    });
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.#zoomBy(1.005 ** event.deltaY, this.#positionOf(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
        set(this.#panning(event.deltaX / canvas.clientWidth), this);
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
    else if (key === "a" || key === "d") set(this.#panning(key === "a" ? -0.2 : 0.2), this);
    else if (key === "Enter" && this.selected) set(this.zoomingTo(this.selected));
    else if (key.startsWith("Arrow")) this.#step(key, Math.max(left, from));
    else return false;
    return true;
  }

  /**
   * @param {string} arrow
   * @param {number} position
   */
  #step(arrow, position) {
    let { y, index } = this.selected ?? { y: Math.ceil(this.box.scrollTop / ROW_HEIGHT) - 1, index: 0 };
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
    const [[from, to], [left, right]] = [this.range, this.#ends({ y, index })];
    const panning = (right <= from || left >= to) && this.#panning((left - from) / (to - from));
    set({ ...this.selecting({ y, index }), ...panning }, this.canvas);
    const { box } = this;
    const corner = box.getBoundingClientRect();
    const x = Math.max(0, ((left - this.range[0]) / (to - from)) * corner.width);
    showTooltip(
      this.rows[y].describe(index),
      corner.left + x,
      corner.top + (y + 0.5) * ROW_HEIGHT - box.scrollTop,
    );
  }
}
