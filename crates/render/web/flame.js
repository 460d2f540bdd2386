// The flame graph: top-down, bottom-up, or coloured by the change between two captures.

import { Bars, MOST_ROWS } from "./bars.js";
import { bottomUp } from "./bottom-up.js";
import { costs } from "./costs.js";
import { briefName, data, isInlined, moduleName, numbers, paths } from "./data.js";
import { find, make } from "./dom.js";
import { amount, costText, counted, grouped, share } from "./format.js";
import { ROW_HEIGHT } from "./paint.js";
import { legend, matches, origins, pixel, pixelOf } from "./palette.js";
import { get, set, watch } from "./state.js";

/** @import { Tree } from "./data.js" */
/** @import { Row } from "./paint.js" */

const changes = data.changes?.map(numbers);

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

/** @param {Float64Array[]} changes */
function changeLooks([old, now, noise]) {
  const largest = old.reduce((most, cost, path) => Math.max(most, Math.abs(now[path] - cost)), 1);
  return {
    /** @param {number} path */
    pixel(path) {
      const change = now[path] - old[path];
      if (matches[paths.fn[path]]) return pixelOf(paths.fn[path]);
      if (Math.abs(change) <= noise[path]) return pixel("unchanged", 0.25);
      return pixel(change > 0 ? "dearer" : "cheaper", 0.15 + 0.85 * Math.sqrt(Math.abs(change) / largest));
    },
    /** @param {number} path */
    details(path) {
      const change = Math.abs(now[path] - old[path]);
      const sign = now[path] < old[path] ? "-" : "+";
      const relative = old[path] > 0 ? sign + share(change, old[path]) : "new";
      const verdict = change > noise[path] ? "" : ", within the noise";
      const size = change > 0 ? `${sign}${costText(change)} (${relative})${verdict}` : "unchanged";
      return [`${costText(old[path])} → ${amount(now[path])}`, size];
    },
  };
}

/** @param {boolean} inverted */
function flameRows(inverted) {
  const { byPath, total } = costs;
  const { tree, widths } = inverted ? bottomUp() : { tree: paths, widths: byPath.inclusive };
  const looks = changes
    ? changeLooks(changes)
    : {
        pixel: (/** @type {number} */ node) => pixelOf(tree.fn[node]),
        details(/** @type {number} */ node) {
          const isCalled = data.countsCalls && !isInlined[tree.fn[node]];
          const calls = isCalled ? `, ${counted(byPath.calls[node], "call")} from here` : "";
          const own = inverted ? [] : [`${costText(byPath.own[node])} itself${calls}`];
          return [`${amount(widths[node])}, ${share(widths[node], total)}`, ...own];
        },
      };
  const whole = changes ? "all" : `all: ${amount(total)}`;
  /** @type {Row} */
  const root = {
    start: Float64Array.of(0),
    end: Float64Array.of(total),
    item: Int32Array.of(0),
    pixel: () => pixel("unchanged", 0.25),
    label: () => whole,
    describe: () => [whole],
  };
  const rows = layOut(tree, widths).map(
    /** @returns {Row} */
    (bars) => ({
      ...bars,
      pixel: looks.pixel,
      fn: (node) => tree.fn[node],
      label: (node, room) => briefName(tree.fn[node], room),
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
  const seen = widest.findLastIndex((width) => width > costs.total / 1000) + 1;
  const trunk = widest.findLastIndex((width) => width > costs.total * 0.6);
  const first = Math.max(0, Math.min(trunk - 6, seen - MOST_ROWS));
  return [first, Math.max(5, Math.min(seen + 1, rows.length))];
}

export function toggleFlame() {
  if (!changes) set({ flame: get("flame") ? "" : "bottom-up", zoom: "" });
}

export function showFlame() {
  const section = find("#flame");
  section.hidden = false;
  find(".legend", section).append(...legend(changes ? ["dearer", "cheaper", "unchanged"] : origins));
  if (!changes && data.inlined.length > 0) find(".legend", section).append(make("span", {}, "pale: inlined"));
  const more = find(".legend", section).appendChild(make("span"));
  if (data.estimated) section.append(make("p", { className: "faint" }, data.estimated));
  find(".switch", section).hidden = Boolean(changes);
  find("#top-down").addEventListener("click", () => set({ flame: "", zoom: "" }));
  find("#bottom-up").addEventListener("click", () => set({ flame: "bottom-up", zoom: "" }));
  const bars = new Bars(find(".bars", section), "zoom", "Flame graph");
  watch(["cost", "thread", "span", "flame"], () => {
    const inverted = !changes && get("flame") !== "";
    find("#top-down").ariaPressed = String(!inverted);
    find("#bottom-up").ariaPressed = String(inverted);
    const rows = flameRows(inverted);
    const [first, count] = tellingRows(rows);
    bars.show(rows, [0, costs.total], count);
    bars.box.scrollTop = first * ROW_HEIGHT;
    more.textContent =
      Math.min(count, MOST_ROWS) < rows.length ? `Scroll for all ${grouped(rows.length)} rows` : "";
  });
}
