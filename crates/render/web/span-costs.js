// Works out the costs within a span of a trace from its calls.
import { data, numbers, paths } from "./data.js";
import { firstAbove } from "./paint.js";
import { ENTRY_UNSEEN, FLAG_BITS, tracks } from "./tracks.js";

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
