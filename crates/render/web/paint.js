// Paints rows of bars. The work grows with the pixels, not with the bars.

import { inkOn, isDark } from "./palette.js";

export const ROW_HEIGHT = 19;

/**
 * Bars in order, none overlapping. A row with a title is a heading.
 * @typedef {object} Row
 * @property {Float64Array} start
 * @property {Float64Array} end
 * @property {Int32Array} item
 * @property {(item: number) => number} pixel
 * @property {(item: number, room: number) => string} label For so many letters.
 * @property {(index: number) => string[]} describe
 * @property {(item: number) => number} [fn] The function that an item stands for.
 * @property {string} [title]
 */

/**
 * The first index from `low` on whose value is above `limit`. It gallops, since that is usually near.
 * @param {Float64Array} sorted
 * @param {number} limit
 */
export function firstAbove(sorted, limit, low = 0) {
  let high = low;
  for (let step = 1; high < sorted.length && sorted[high] <= limit; step *= 2) {
    low = high + 1;
    high += step;
  }
  high = Math.min(high, sorted.length);
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

const strips = new OffscreenCanvas(1, 1);

/**
 * Each row becomes one line of pixels, which is stretched to its height; only labels are drawn singly.
 * @param {CanvasRenderingContext2D} context
 * @param {Row[]} rows
 * @param {[number, number]} range
 * @param {number} top Where the first row lies, in CSS pixels.
 */
export function paintRows(context, rows, [from, to], top) {
  const { width, height } = context.canvas;
  const ratio = devicePixelRatio;
  context.clearRect(0, 0, width, height);
  if (width === 0 || rows.length === 0) return;
  context.font = `${11.5 * ratio}px ${getComputedStyle(context.canvas).fontFamily}`;
  const letter = context.measureText("m").width;
  const image = new ImageData(width, rows.length);
  const line = new Int32Array(image.data.buffer);
  const scale = width / (to - from);
  /** @type {[text: string, x: number, y: number, ink: string][]} */
  const labels = [];
  rows.forEach((row, y) => {
    const { start, end, item } = row;
    if (row.title) labels.push([row.title, 0, y, isDark() ? "#e4e7ed" : "#101318"]);
    for (let index = firstAbove(end, from - 0.25 / scale); index < end.length && start[index] < to; ) {
      const left = Math.max(0, Math.floor((start[index] - from) * scale));
      const right = Math.max(left + 1, Math.min(width, Math.floor((end[index] - from) * scale)));
      // A bar much thinner than its pixel is drawn faint, so that it does not look dearer than it is.
      const opacity = (end[index] - start[index]) * scale < 0.3 ? 0x70ffffff : -1;
      const pixel = row.pixel(item[index]) & opacity;
      if (right - left < 4) {
        for (let x = left; x < right && x < width; x++) line[y * width + x] = pixel;
      } else {
        line.fill(pixel, y * width + left, y * width + right - 1);
        const room = Math.floor((right - left - 7 * ratio) / letter);
        const text = room < 3 ? "" : row.label(item[index], room);
        const cut = text.length > room ? `${text.slice(0, room - 1)}…` : text;
        if (text) labels.push([cut, left + 4 * ratio, y, inkOn(pixel)]);
      }
      index = firstAbove(end, from + right / scale, index + 1);
    }
  });
  if (strips.width < width || strips.height < rows.length)
    Object.assign(strips, { width, height: rows.length });
  strips.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
  /** @param {number} y */
  const topOf = (y) => Math.round((top + y * ROW_HEIGHT) * ratio);
  context.imageSmoothingEnabled = false;
  context.drawImage(strips, 0, 0, width, rows.length, 0, topOf(0), width, topOf(rows.length) - topOf(0));
  for (let y = 1; y <= rows.length; y++) context.clearRect(0, topOf(y) - 1, width, 1);
  context.textBaseline = "middle";
  for (const [text, x, y, ink] of labels) {
    context.fillStyle = ink;
    context.fillText(text, x, topOf(y + 0.5));
  }
}

/**
 * Goes over the chosen bars of a row in view, which get a few pixels however short they are.
 * @param {{start: Float64Array, end: Float64Array}} bars
 * @param {[number, number]} range
 * @param {number} width Of the canvas.
 * @param {(left: number, width: number) => void} paint
 */
export function eachVisible({ start, end }, [from, to], width, paint) {
  const [scale, least] = [width / (to - from), 2 * devicePixelRatio];
  for (let index = firstAbove(end, from - 0.25 / scale); index < end.length && start[index] < to; ) {
    const left = Math.min(width - least, Math.max(0, Math.floor((start[index] - from) * scale)));
    const right = Math.max(left + least, Math.min(width, Math.floor((end[index] - from) * scale) - 1));
    paint(left, right - left);
    index = firstAbove(end, from + right / scale, index + 1);
  }
}
