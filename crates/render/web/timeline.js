// The view of every call of each thread, in order.
import { Bars } from "./bars.js";
import { data } from "./data.js";
import { find, make } from "./dom.js";
import { legend, origins } from "./palette.js";
import { getRow, set, watch } from "./state.js";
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
  useSpan.addEventListener("click", () => set({ span: bars.range.map(Math.round), zoom: "" }));
  watch(["time"], () => {
    useSpan.hidden = !timeline.givesCosts || bars.range === bars.extent;
    find(".axis", section).replaceChildren(...axisMarks(bars.range));
  });
}
