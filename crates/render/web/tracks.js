// The calls and spans of each thread, as rows of bars.
import { data, moduleName, numbers } from "./data.js";
import { counted, duration, grouped } from "./format.js";
import { barLabel } from "./names.js";
import { firstAbove } from "./paint.js";
import { onRecolour, pixel, pixelOf } from "./palette.js";

/** @import { PackedRow, PackedTimeline } from "./data.js" */
/** @import { Row } from "./paint.js" */
/** @import { Tint } from "./palette.js" */

/** The low bits of a call's item. The others are its function. */
export const FLAG_BITS = 2;
export const ENTRY_UNSEEN = 1;
const END_UNSEEN = 2;

const hasTime = data.timeline?.clock === "nanoseconds";
/** @param {number} length */
export const lengthText = (length) => (hasTime ? duration(length) : counted(length, "instruction"));
/**
 * @param {number} time
 * @param {number} resolution
 */
export const timeText = (time, resolution) =>
  hasTime && time > 0 ? duration(time, resolution) : grouped(time);

/** @param {PackedRow} packed */
function unpackRow(packed) {
  const [start, end, items] = packed.map(numbers);
  for (let index = 0, now = 0; index < start.length; index++) {
    now = start[index] += now;
    now = end[index] += now;
  }
  return { start, end, item: new Int32Array(items) };
}

/**
 * A clock that stands still while whycpu held the thread.
 * @param {{start: Float64Array, end: Float64Array}[]} rows
 */
function unpausedClock(rows) {
  const pauses = rows.flatMap(({ start, end }) => Array.from(start, (from, index) => [from, end[index]]));
  pauses.sort((a, b) => a[0] - b[0]);
  const [starts, ends, sums] = [0, 1, 2].map(() => new Float64Array(pauses.length + 1));
  pauses.forEach(([from, to], index) => {
    starts[index + 1] = from;
    ends[index + 1] = Math.max(to, ends[index]);
    sums[index + 1] = sums[index] + Math.max(0, to - Math.max(from, ends[index]));
  });
  return (/** @type {number} */ time) => {
    const last = firstAbove(starts, time) - 1;
    return Math.max(time, ends[last]) - sums[last];
  };
}

/** @param {PackedTimeline["tracks"][number]} track */
function unpackTrack(track) {
  const spans = track.spans.map(([kind, packed]) => {
    const bars = unpackRow(packed);
    const label = (/** @type {number} */ item) => data.timeline?.labels[item] ?? "";
    let colour = 0;
    onRecolour(() => {
      colour = pixel(/** @type {Tint} */ (kind), 0.6);
    });
    /** @param {number} index */
    const describe = (index) => [
      label(bars.item[index]),
      `${kind.replace("-", " ")}: ${lengthText(bars.end[index] - bars.start[index])}`,
      `from ${timeText(bars.start[index], 1)}`,
    ];
    return { ...bars, kind, label, describe, pixel: () => colour };
  });
  const clock = unpausedClock(spans.filter(({ kind }) => kind === "pause"));
  const calls = track.calls.map(unpackRow).map(
    /** @returns {Row} */
    ({ start, end, item }) => ({
      start,
      end,
      item,
      fn: (item) => item >> FLAG_BITS,
      pixel: (item) => pixelOf(item >> FLAG_BITS),
      label: (item, room) => barLabel(item >> FLAG_BITS, room),
      describe(index) {
        const [fn, length] = [item[index] >> FLAG_BITS, clock(end[index]) - clock(start[index])];
        const paused = end[index] - start[index] - length;
        const took = `${item[index] & (ENTRY_UNSEEN | END_UNSEEN) ? "at least " : ""}${lengthText(length)}`;
        const pause = paused > 0 ? `, and ${duration(paused)} paused by whycpu` : "";
        return [data.names[fn], took + pause, `from ${timeText(start[index], 1)} · ${moduleName(fn)}`];
      },
    }),
  );
  return { thread: track.thread, spans, calls, clock };
}

export const tracks = data.timeline?.tracks.map(unpackTrack) ?? [];
