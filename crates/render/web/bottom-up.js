// Turns the call paths upside down.
import { costs } from "./costs.js";
import { paths, treeOf } from "./data.js";

/** In a profile of more paths than this, the callers of a smaller part of the total are not worked out. */
const LARGE_PROFILE = 20_000;
const SMALLEST_PART = 1e-5;

/** The tree that starts at the functions that spent the cost, and branches into their callers. */
export function bottomUp() {
  const { own } = costs.byPath;
  /** @type {number[]} Pairs of a path and the cost that has come up to it. */
  const spent = [];
  own.forEach((cost, path) => {
    if (cost > 0) spent.push(path, cost);
  });
  const smallest = spent.length > 2 * LARGE_PROFILE ? costs.total * SMALLEST_PART : 0;
  /** @type {number[][]} */
  const [depths, functions, widths] = [[], [], []];
  const pending = [{ depth: -1, fn: -1, width: costs.total, above: spent }];
  for (let node = pending.pop(); node; node = pending.pop()) {
    const { depth, above } = node;
    if (depth >= 0) {
      depths.push(depth);
      functions.push(node.fn);
      widths.push(node.width);
    }
    if (node.width < smallest) continue;
    /** @type {Map<number, typeof node>} */
    const callers = new Map();
    for (let index = 0; index < above.length; index += 2) {
      const [path, cost] = [above[index], above[index + 1]];
      const fn = paths.fn[path];
      const caller = callers.get(fn) ?? { depth: depth + 1, fn, width: 0, above: [] };
      callers.set(fn, caller);
      caller.width += cost;
      if (paths.parent[path] >= 0) caller.above.push(paths.parent[path], cost);
    }
    // A function's bar is whole even where some of its call paths are not in the page.
    if (depth < 0) {
      costs.byFunction.bare.forEach((width, fn) => {
        const known = callers.get(fn) ?? { depth: 0, fn, width: 0, above: [] };
        if (width > known.width) callers.set(fn, { ...known, width });
      });
    }
    for (const caller of [...callers.values()].sort((a, b) => a.width - b.width)) pending.push(caller);
  }
  return { tree: treeOf(depths, functions), widths: new Float64Array(widths) };
}
