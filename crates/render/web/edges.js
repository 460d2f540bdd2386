// The callers and the callees of a function, in the selected cost, thread and span.

import { costs, isFolded, selectedThread } from "./costs.js";
import { data, numbers, paths, unpackRows } from "./data.js";
import { shownIndex } from "./format.js";

/** @import { Totals } from "./data.js" */
/** @typedef {"callers" | "callees"} Side */
/** @typedef {(other: number, cost: number, calls: number) => void} AddEdge */

/**
 * @param {number} fn
 * @param {Side} side
 * @param {AddEdge} add
 */
function edgesOfPaths(fn, side, add) {
  const { inclusive, calls, folded } = costs.byPath;
  /** @type {number[][]} The other end and the depth of each call in progress. One like it adds nothing. */
  const [open, depths] = [[], []];
  for (let path = 0; path < inclusive.length; path++) {
    const parent = paths.parent[path];
    while (depths.length > 0 && depths[depths.length - 1] >= paths.depth[path]) {
      depths.pop();
      open.pop();
    }
    if (inclusive[path] + calls[path] === 0 || parent < 0 || isFolded(path)) continue;
    if (paths.fn[side === "callers" ? path : parent] !== fn) continue;
    const other = paths.fn[side === "callers" ? parent : path];
    const isFirst = other !== fn && !open.includes(other);
    if (isFirst) {
      open.push(other);
      depths.push(paths.depth[path]);
    }
    add(other, isFirst ? inclusive[path] : 0, calls[path]);
  }
  for (const { caller, callee, inclusive, calls } of folded) {
    const [near, far] = side === "callers" ? [callee, caller] : [caller, callee];
    if (caller >= 0 && paths.fn[near] === fn) add(paths.fn[far], inclusive, calls);
  }
}

/**
 * @param {Totals} totals
 * @param {number} fn
 * @param {Side} side
 * @param {AddEdge} add
 */
function edgesOfTotals(totals, fn, side, add) {
  const [callers, callees, threads, calls] = unpackRows(totals.edges);
  const [near, far] = side === "callers" ? [callees, callers] : [callers, callees];
  const [inclusive, thread] = [numbers(totals.costs[shownIndex()].edges), selectedThread()];
  near.forEach((end, row) => {
    const isSelected = end === fn && (thread < 0 || threads[row] === thread);
    if (isSelected && inclusive[row] + calls[row] > 0) add(far[row], inclusive[row], calls[row]);
  });
}

/**
 * The dearest first.
 * @param {number} fn
 * @param {Side} side
 */
export function edgesOf(fn, side) {
  /** @type {Map<number, {other: number, cost: number, calls: number}>} */
  const edges = new Map();
  /** @type {AddEdge} */
  const add = (other, cost, calls) => {
    const edge = edges.get(other) ?? { cost: 0, calls: 0 };
    edges.set(other, { other, cost: edge.cost + cost, calls: edge.calls + calls });
  };
  if (data.totals) edgesOfTotals(data.totals, fn, side, add);
  else edgesOfPaths(fn, side, add);
  return [...edges.values()].sort((a, b) => b.cost - a.cost || b.calls - a.calls);
}
