// The view of every call of each thread, in order.
import { Bars } from "./bars.js";
import { data } from "./data.js";
import { find, make } from "./dom.js";
import { firstAbove } from "./paint.js";
import { legend, origins } from "./palette.js";
import { amend, getRange, getRow, set, watch, withNewBars } from "./state.js";
import { lengthText, timeText, tracks } from "./tracks.js";

/** @import { PackedTimeline } from "./data.js" */
/** @import { Row } from "./paint.js" */
/** @import { Tint } from "./palette.js" */

/**
 * @param {string} title
 * @returns {Row}
 */
const headingRow = (title) => ({
  title,
  start: new Float64Array(),
  end: new Float64Array(),
  item: new Int32Array(),
  pixel: () => 0,
  label: () => "",
  describe: () => [],
});

/**
 * @param {[number, number]} range
 * @param {number} width In pixels.
 */
function axisMarks([from, to], width) {
  const most = Math.max(1, Math.min(9, width / (7 * timeText(to, (to - from) / 100).length + 30)));
  const power = 10 ** Math.max(0, Math.floor(Math.log10((to - from) / most)));
  const step =
    [1, 2, 5].map((digit) => digit * power).find((step) => (to - from) / step <= most) ?? power * 10;
  const marks = [];
  for (
    let count = Math.ceil(from / step);
    count * step < to - (to - from) / most / 1.3 && marks.length < 12;
    count++
  ) {
    const mark = make("span", {}, timeText(count * step, step));
    mark.style.left = `${((count * step - from) / (to - from)) * 100}%`;
    marks.push(mark);
  }
  return marks;
}

/** @type {Bars} */
let timelineBars;

/**
 * Zooms to the call or the span that lasted from `start` to `end`, and selects it.
 * @param {number[]} times
 */
export function revealInTimeline([start, end]) {
  set({ ...withNewBars({ thread: "" }), ...timelineBars.showing([start, end]), call: "" });
  for (const [y, row] of timelineBars.rows.entries()) {
    const index = firstAbove(row.start, start) - 1;
    if (row.start[index] !== start || row.end[index] !== end) continue;
    amend({ ...timelineBars.selecting({ y, index }, 6), ...timelineBars.zoomingTo({ y, index }) });
    break;
  }
  return timelineBars.canvas;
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
  const bars = new Bars(find(".bars", section), { range: "time", bar: "call", scroll: "track" }, "Timeline");
  timelineBars = bars;
  bars.mark = timeline.trigger;
  watch(["thread"], () => {
    const thread = getRow("thread", data.threads.length);
    const shown = tracks.filter((track) => thread < 0 || track.thread === thread);
    const rows = shown.flatMap((track) => [
      headingRow(data.threads[track.thread]),
      ...track.spans,
      ...track.calls,
    ]);
    bars.show(rows, timeline.extent);
  });
  const useSpan = find("#use-span");
  useSpan.addEventListener("click", () => set(withNewBars({ span: bars.range.map(Math.round) })));
  const [axis, marker] = [find(".axis", section), make("i", { className: "span" })];
  const drawAxis = () => {
    const [span, [from, to]] = [getRange("span"), bars.range];
    useSpan.hidden = !timeline.givesCosts || bars.range === bars.extent;
    if (span)
      marker.style.inset = `0 ${((to - span[1]) / (to - from)) * 100}% 0 ${((span[0] - from) / (to - from)) * 100}%`;
    axis.replaceChildren(...(span ? [marker] : []), ...axisMarks(bars.range, bars.box.clientWidth));
  };
  watch(["time", "span"], drawAxis);
  addEventListener("resize", drawAxis);
}
