// The amounts of the selected cost in the selected thread and span.

import { data, isInlined, numbers, paths, rising } from "./data.js";
import { shownCost } from "./format.js";
import { addTimelineCosts } from "./span-costs.js";
import { getRange, getRow, watch } from "./state.js";

/** @import { Column, Tree } from "./data.js" */

/**
 * Calls that have no path of their own.
 * @typedef {{caller: number, callee: number, calls: number, inclusive: number, outermost: number}} FoldedCall
 */

/** @param {Column[]} columns */
const unpackRows = ([first, ...others]) => [rising(first), ...others.map(numbers)];
const contexts = unpackRows(data.contexts);
const foldedCalls = data.folded.map(numbers);
const samples = data.samples && unpackRows(data.samples);

/**
 * Each node's `own` cost with that of all below it.
 * @param {Tree} tree
 * @param {Float64Array} own
 */
export function inclusiveOf({ parent }, own) {
  const sums = own.slice();
  for (let node = sums.length - 1; node >= 0; node--) {
    if (parent[node] >= 0) sums[parent[node]] += sums[node];
  }
  return sums;
}

/** @param {number} path Whether it only sums call paths that were too many to keep. */
export const isFolded = (path) => paths.fn[path] === data.fold || paths.fn[paths.parent[path]] === data.fold;

/** Whether no caller of a path runs the same function. Only those add to a function's inclusive cost. */
const isOutermost = new Uint8Array(paths.fn.length);
{
  const active = new Int32Array(data.names.length);
  const open = [];
  for (let path = 0; path < paths.fn.length; path++) {
    while (open.length > paths.depth[path]) active[open.pop() ?? 0]--;
    isOutermost[path] = Number(active[paths.fn[path]]++ === 0 && !isFolded(path));
    open.push(paths.fn[path]);
  }
}

function selectedPaths() {
  const [thread, span] = [getRow("thread", data.threads.length), getRange("span")];
  const [own, calls] = [0, 1].map(() => new Float64Array(paths.fn.length));
  /** @type {FoldedCall[]} */
  const folded = [];
  if (span && samples) {
    const [times, pathOf, threadOf] = samples;
    const weights = numbers(shownCost().weights);
    times.forEach((time, index) => {
      const inSpan = time * 1000 >= span[0] && time * 1000 < span[1];
      if (inSpan && (thread < 0 || threadOf[index] === thread)) own[pathOf[index]] += weights[index];
    });
  } else if (span && data.timeline?.givesCosts) {
    addTimelineCosts(thread, span, own, (caller, callee, nested) => {
      const last = folded.at(-1);
      if (nested) calls[callee]++;
      else if (last?.caller === caller && last.callee === callee) last.calls++;
      else folded.push({ caller, callee, calls: 1, inclusive: 0, outermost: 0 });
    });
  } else {
    const [pathOf, threadOf, callsOf] = contexts;
    const costOf = numbers(shownCost().own);
    for (let index = 0; index < pathOf.length; index++) {
      if (thread >= 0 && threadOf[index] !== thread) continue;
      own[pathOf[index]] += costOf[index];
      calls[pathOf[index]] += callsOf[index];
    }
    const [callers, callees, threads, counts] = foldedCalls;
    const [inclusive, outermost] = shownCost().folded.map(numbers);
    counts.forEach((calls, index) => {
      if (thread >= 0 && threads[index] !== thread) return;
      const [caller, callee] = [callers[index], callees[index]];
      folded.push({ caller, callee, calls, inclusive: inclusive[index], outermost: outermost[index] });
    });
  }
  return { own, calls, folded, inclusive: inclusiveOf(paths, own) };
}

function selectedCosts() {
  const byPath = selectedPaths();
  const [own, inclusive, calls] = [0, 1, 2].map(() => new Float64Array(data.names.length));
  const host = new Int32Array(paths.fn.length);
  let total = 0;
  for (let path = 0; path < paths.fn.length; path++) {
    const fn = paths.fn[path];
    total += byPath.own[path];
    own[fn] += byPath.own[path];
    // As in the terminal, a function's own cost includes the code that is inlined into it.
    host[path] = isInlined[fn] ? host[paths.parent[path]] : fn;
    if (isInlined[fn]) own[host[path]] += byPath.own[path];
    calls[fn] += byPath.calls[path];
    if (isOutermost[path]) inclusive[fn] += byPath.inclusive[path];
  }
  for (const call of byPath.folded) {
    calls[paths.fn[call.callee]] += call.calls;
    inclusive[paths.fn[call.callee]] += call.outermost;
  }
  return { total, byPath, byFunction: { own, inclusive, calls } };
}

/** @type {ReturnType<typeof selectedCosts>} */
export let costs;
watch(["cost", "thread", "span"], () => {
  costs = selectedCosts();
});
