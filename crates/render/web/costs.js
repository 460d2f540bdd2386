// The amounts of the selected cost in the selected thread and span.

import { data, isInlined, numbers, paths, unpackRows } from "./data.js";
import { costText, shownCost, shownIndex } from "./format.js";
import { addTimelineCosts } from "./span-costs.js";
import { getRange, getRow, watch } from "./state.js";

/** @import { Totals, Tree } from "./data.js" */

/**
 * Calls that have no path of their own.
 * @typedef {{caller: number, callee: number, calls: number, inclusive: number, outermost: number}} FoldedCall
 */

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

export const selectedThread = () => getRow("thread", data.threads.length);

/** @param {(sample: number, weight: number) => void} visit Is given each sample of the selected thread and span. */
export function eachSelectedSample(visit) {
  const [thread, [from, to]] = [selectedThread(), getRange("span") ?? [0, Infinity]];
  const [[times, , threadOf], weights] = [samples ?? [], numbers(shownCost().weights)];
  weights.forEach((weight, sample) => {
    const isInSpan = times[sample] * 1000 >= from && times[sample] * 1000 < to;
    if (isInSpan && (thread < 0 || threadOf[sample] === thread)) visit(sample, weight);
  });
}

function selectedPaths() {
  const [thread, span] = [selectedThread(), getRange("span")];
  const [own, leftOut, calls] = [0, 1, 2].map(() => new Float64Array(paths.fn.length));
  /** @type {FoldedCall[]} */
  const folded = [];
  if (span && samples) {
    eachSelectedSample((sample, weight) => {
      own[samples[1][sample]] += weight;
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
    const [costOf, leftOutOf] = [shownCost().own, shownCost().leftOut].map(numbers);
    for (let index = 0; index < pathOf.length; index++) {
      if (thread >= 0 && threadOf[index] !== thread) continue;
      own[pathOf[index]] += costOf[index];
      leftOut[pathOf[index]] += leftOutOf[index] ?? 0;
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
  return {
    own: own.map((cost, path) => cost - leftOut[path]),
    calls,
    folded,
    inclusive: inclusiveOf(paths, own),
  };
}

/** `own` includes the code that is inlined into a function, as in the terminal, and `bare` does not. */
function blankFunctions() {
  const [own, bare, inclusive, calls] = [0, 1, 2, 3].map(() => new Float64Array(data.names.length));
  /** @type {(fn: number, host: number, cost: number) => void} */
  const spend = (fn, host, cost) => {
    bare[fn] += cost;
    own[fn] += cost;
    if (host !== fn) own[host] += cost;
  };
  return { own, bare, inclusive, calls, spend };
}

/** @param {ReturnType<typeof selectedPaths>} byPath */
function functionsOfPaths(byPath) {
  const [sums, host] = [blankFunctions(), new Int32Array(paths.fn.length)];
  for (let path = 0; path < paths.fn.length; path++) {
    const fn = paths.fn[path];
    host[path] = isInlined[fn] ? host[paths.parent[path]] : fn;
    sums.spend(fn, host[path], byPath.own[path]);
    sums.calls[fn] += byPath.calls[path];
    if (isOutermost[path]) sums.inclusive[fn] += byPath.inclusive[path];
  }
  for (const call of byPath.folded) {
    sums.calls[paths.fn[call.callee]] += call.calls;
    sums.inclusive[paths.fn[call.callee]] += call.outermost;
  }
  return sums;
}

/** @param {Totals} totals */
function functionsOfTotals(totals) {
  const [sums, thread, cost] = [blankFunctions(), selectedThread(), totals.costs[shownIndex()]];
  const [functions, hosts, threads, calls] = unpackRows(totals.functions);
  const [own, inclusive] = [cost.own, cost.inclusive].map(numbers);
  functions.forEach((fn, row) => {
    if (thread >= 0 && threads[row] !== thread) return;
    sums.spend(fn, hosts[row], own[row]);
    sums.inclusive[fn] += inclusive[row];
    sums.calls[fn] += calls[row];
  });
  return sums;
}

function selectedCosts() {
  const byPath = selectedPaths();
  return {
    total: byPath.inclusive.reduce((sum, cost, path) => (paths.parent[path] < 0 ? sum + cost : sum), 0),
    /** A function or an edge that costs less than this has no figures in the page. */
    floor: data.totals?.costs[shownIndex()].floor ?? 0,
    byPath,
    byFunction: data.totals ? functionsOfTotals(data.totals) : functionsOfPaths(byPath),
  };
}

/**
 * A figure of a function or of an edge, as far as the page knows it.
 * @param {number} cost
 * @param {number} inclusive Of the same function or edge.
 */
export const figureText = (cost, inclusive = cost) =>
  inclusive < costs.floor ? `< ${costText(costs.floor)}` : costText(cost);

/** @type {ReturnType<typeof selectedCosts>} */
export let costs;
watch(["cost", "thread", "span"], () => {
  costs = selectedCosts();
});
