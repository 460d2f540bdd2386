// Every call of each thread, in order.

import { Bars } from "./bars.js";
import { briefName, data, moduleName, numbers, paths } from "./data.js";
import { find, make } from "./dom.js";
import { counted, duration, grouped } from "./format.js";
import { firstAbove } from "./paint.js";
import { legend, onRecolour, origins, pixel, pixelOf } from "./palette.js";
import { getRow, set, watch } from "./state.js";

/** @import { PackedRow, PackedTimeline } from "./data.js" */
/** @import { Row } from "./paint.js" */
/** @import { Tint } from "./palette.js" */

const [ENTRY_UNSEEN, END_UNSEEN, FLAG_BITS] = [1, 2, 2];
const hasTime = data.timeline?.clock === "nanoseconds";
/** @param {number} length */
const lengthText = (length) => (hasTime ? duration(length) : counted(length, "instruction"));
/**
 * @param {number} time
 * @param {number} resolution
 */
const timeText = (time, resolution) => (hasTime && time > 0 ? duration(time, resolution) : grouped(time));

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
      label: (item, room) => briefName(item >> FLAG_BITS, room),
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

const tracks = data.timeline?.tracks.map(unpackTrack) ?? [];

/**
 * Adds each path's own time and calls within a span, in one thread or in all (-1).
 * @param {number} thread
 * @param {[number, number]} span
 * @param {Float64Array} own
 * @param {(caller: number, callee: number, nested: boolean) => void} countCall
 */
export function addTimelineCosts(thread, [from, to], own, countCall) {
  const keyOf = (/** @type {number} */ parent, /** @type {number} */ fn) =>
    (parent + 1) * data.names.length + fn;
  const children = new Map(Array.from(paths.fn, (fn, path) => [keyOf(paths.parent[path], fn), path]));
  const [callers, callees] = data.folded.map(numbers);
  for (const [index, callee] of callees.entries())
    children.set(keyOf(callers[index], paths.fn[callee]), callee);
  for (const { calls, clock } of tracks.filter((track) => thread < 0 || track.thread === thread)) {
    let above = { ends: calls[0]?.end, first: 0, paths: new Int32Array() };
    for (const { start, end, item } of calls) {
      const first = firstAbove(end, from - 0.5);
      const found = new Int32Array(Math.max(0, firstAbove(start, to) - first));
      for (let index = first, outer = above.first; index < first + found.length; index++) {
        while (above.ends[outer] < end[index]) outer++;
        const [caller, fn] = [above.paths[outer - above.first] ?? -1, item[index] >> FLAG_BITS];
        const path = children.get(keyOf(caller, fn)) ?? caller;
        const time = clock(Math.min(end[index], to)) - clock(Math.max(start[index], from));
        found[index - first] = path;
        own[path] += time;
        if (caller >= 0) own[caller] -= time;
        if (start[index] >= from && !(item[index] & ENTRY_UNSEEN))
          countCall(caller, path, paths.parent[path] === caller);
      }
      above = { ends: end, first, paths: found };
    }
  }
}

/** @param {[number, number]} range */
function axisMarks([from, to]) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10((to - from) / 8)));
  const step =
    [1, 2, 5, 10].map((digit) => digit * power).find((step) => (to - from) / step <= 9) ?? power * 10;
  const marks = [];
  for (
    let count = Math.ceil(from / step);
    count * step < to - (to - from) / 14 && marks.length < 12;
    count++
  ) {
    const mark = make("span", {}, timeText(count * step, step));
    mark.style.left = `${((count * step - from) / (to - from)) * 100}%`;
    marks.push(mark);
  }
  return marks;
}

/** @param {PackedTimeline} timeline */
export function showTimeline(timeline) {
  const section = find("#timeline");
  section.hidden = false;
  const kinds = new Set(tracks.flatMap(({ spans }) => spans.map(({ kind }) => /** @type {Tint} */ (kind))));
  find(".legend", section).append(...legend([...origins, ...kinds]));
  if (timeline.shortest > 0) {
    find(".legend", section).append(
      `Calls under ${lengthText(timeline.shortest)} are left out; see report --from`,
    );
  }
  const bars = new Bars(find(".bars", section), "time", "Timeline");
  bars.mark = timeline.trigger;
  const blank = {
    ...unpackRow([
      [0, 0],
      [0, 0],
      [0, 0],
    ]),
    pixel: () => 0,
    label: () => "",
    describe: () => [],
  };
  watch(["thread"], () => {
    const thread = getRow("thread", data.threads.length);
    const shown = tracks.filter((track) => thread < 0 || track.thread === thread);
    const rows = shown.flatMap((track) => [
      { ...blank, title: data.threads[track.thread] },
      ...track.spans,
      ...track.calls,
    ]);
    bars.show(rows, timeline.extent);
  });
  const useSpan = find("#use-span");
  useSpan.addEventListener("click", () => set({ span: bars.range.map(Math.round), zoom: "" }));
  watch(["time"], () => {
    useSpan.hidden = !timeline.givesCosts || bars.range === bars.extent;
    find(".axis", section).replaceChildren(...axisMarks(bars.range));
  });
}
