// The flame graph: top-down, bottom-up, or coloured by the change between two captures.

import { Bars, MOST_ROWS } from "./bars.js";
import { bottomUp } from "./bottom-up.js";
import { changedPaths } from "./changes.js";
import { costs } from "./costs.js";
import { data, isComparison, isInlined, moduleName, paths } from "./data.js";
import { find, make, note } from "./dom.js";
import { amount, costText, counted, grouped, share, shownCost } from "./format.js";
import { barLabel } from "./names.js";
import { changePixel, legend, origins, pixelOf } from "./palette.js";
import { get, set, watch, withNewBars } from "./state.js";

/** @import { Tree } from "./data.js" */
/** @import { Row } from "./paint.js" */

const TRIMMED =
  "The smallest call paths are left out, but count in their callers and in the tables. " +
  "whycpu report --function NAME -o FILE.html gives those below one function more room.";

/**
 * Puts each node below its parent, after its earlier siblings.
 * @param {Tree} tree
 * @param {Float64Array} widths
 */
function layOut({ depth }, widths) {
  /** @type {number[]} */
  const counts = [];
  for (let node = 0; node < depth.length; node++) {
    if (widths[node] > 0) counts[depth[node]] = (counts[depth[node]] ?? 0) + 1;
  }
  const rows = counts.map((count) => ({
    start: new Float64Array(count),
    end: new Float64Array(count),
    item: new Int32Array(count),
  }));
  const next = [0];
  counts.fill(0);
  for (let node = 0; node < depth.length; node++) {
    if (!(widths[node] > 0)) continue;
    const level = depth[node];
    const index = counts[level]++;
    rows[level].item[index] = node;
    rows[level].start[index] = next[level + 1] = next[level];
    rows[level].end[index] = next[level] += widths[node];
  }
  return rows;
}

/** @param {boolean} inverted */
function costlyPaths(inverted) {
  const { byPath, total } = costs;
  const { tree, widths } = inverted ? bottomUp() : { tree: paths, widths: byPath.inclusive };
  return {
    tree,
    widths,
    /** @param {number} node */
    pixel: (node) => pixelOf(tree.fn[node]),
    /** @param {number} node */
    details(node) {
      const isCalled = data.countsCalls && !isInlined[tree.fn[node]];
      const calls = isCalled ? `, ${counted(byPath.calls[node], "call")} from here` : "";
      const own = inverted ? [] : [`${costText(byPath.own[node])} itself${calls}`];
      return [`${amount(widths[node])}, ${share(widths[node], total)}`, ...own];
    },
  };
}

/** @param {boolean} inverted */
function flameRows(inverted) {
  const looks = isComparison ? changedPaths() : costlyPaths(inverted);
  const { tree } = looks;
  const levels = layOut(tree, looks.widths);
  const total = isComparison ? (levels[0]?.end.at(-1) ?? 0) : costs.total;
  const whole = isComparison ? "all" : `all: ${amount(total)}`;
  /** @type {Row} */
  const root = {
    start: Float64Array.of(0),
    end: Float64Array.of(total),
    item: Int32Array.of(0),
    pixel: () => changePixel("dearer", 0),
    label: () => whole,
    describe: () => [whole],
  };
  const rows = levels.map(
    /** @returns {Row} */
    (bars) => ({
      ...bars,
      pixel: looks.pixel,
      fn: (node) => tree.fn[node],
      label: (node, room) => barLabel(tree.fn[node], room),
      describe(index) {
        const node = bars.item[index];
        return [data.names[tree.fn[node]], ...looks.details(node), moduleName(tree.fn[node])];
      },
    }),
  );
  return [root, ...rows];
}

/**
 * The first and the number of the rows to show: past a long trunk, and short of rows too thin to see.
 * @param {Row[]} rows
 */
function tellingRows(rows) {
  const widest = rows.map(({ start, end }) =>
    end.reduce((most, at, bar) => Math.max(most, at - start[bar]), 0),
  );
  const seen = widest.findLastIndex((width) => width > widest[0] / 1000) + 1;
  const trunk = widest.findLastIndex((width) => width > widest[0] * 0.6);
  const first = Math.max(0, Math.min(trunk - 6, seen - MOST_ROWS));
  return [first, Math.max(5, Math.min(seen + 1, rows.length))];
}

export function toggleFlame() {
  if (!isComparison) set(withNewBars({ flame: get("flame") ? "" : "bottom-up" }));
}

/** @type {Bars} */
let flameBars;

/** @param {number[]} functions Zooms to the bar of any of them that changed most, and selects it. */
export function revealChange(functions) {
  const { sizes, widths } = changedPaths();
  const weight = (/** @type {number} */ path) =>
    functions.includes(paths.fn[path]) && widths[path] > 0 ? sizes[path] : -1;
  const path = sizes.reduce((best, _, path) => (weight(path) > weight(best) ? path : best), 0);
  if (weight(path) >= 0) {
    const y = paths.depth[path] + 1;
    const bar = { y, index: flameBars.rows[y].item.indexOf(path) };
    set({ search: "", ...flameBars.selecting(bar, 8), ...flameBars.zoomingTo(bar, 0.5) });
  }
  return flameBars.canvas;
}

export function showFlame() {
  const section = find("#flame");
  section.hidden = false;
  find(".legend", section).append(...legend(isComparison ? ["dearer", "cheaper", "unchanged"] : origins));
  if (!isComparison && data.inlined.length > 0)
    find(".legend", section).append(make("span", {}, "faded: inlined"));
  const [more, empty] = [find(".legend", section).appendChild(make("span")), section.appendChild(make("p"))];
  if (data.estimated) section.append(note(data.estimated));
  if (data.isTrimmed) section.append(note(TRIMMED));
  find(".switch", section).hidden = isComparison;
  find("#top-down").addEventListener("click", () => set(withNewBars({ flame: "" })));
  find("#bottom-up").addEventListener("click", () => set(withNewBars({ flame: "bottom-up" })));
  flameBars = new Bars(
    find(".bars", section),
    { range: "zoom", bar: "bar", scroll: "scroll" },
    "Flame graph",
  );
  watch(["cost", "thread", "span", "flame"], () => {
    const inverted = !isComparison && get("flame") !== "";
    find("#top-down").ariaPressed = String(!inverted);
    find("#bottom-up").ariaPressed = String(inverted);
    const rows = flameRows(inverted);
    const [[first, count], total] = [tellingRows(rows), rows[0].end[0]];
    flameBars.box.hidden = total === 0;
    empty.hidden = total > 0;
    empty.textContent = whyEmpty();
    flameBars.show(rows, [0, total], count, first);
    more.textContent =
      Math.min(count, MOST_ROWS) < rows.length ? `Scroll for all ${grouped(rows.length)} rows` : "";
  });
}

function whyEmpty() {
  const noun = shownCost().nouns[1];
  if (get("thread") || get("span")) return `The selection has no ${noun}. Press Esc to see the whole run.`;
  const others = data.costs.filter((cost) => cost !== shownCost()).map(({ name }) => name);
  const idle = data.samples ? " Its threads were off the CPU; whycpu watch waits for a busy moment." : "";
  return `This run has no ${noun}.${idle}${others.length > 0 ? ` The menu above also has ${others.join(", ")}.` : ""}`;
}
