// How each call path changed between two captures, in the selected cost.

import { inclusiveOf } from "./costs.js";
import { numbers, paths } from "./data.js";
import { amount, costText, share, shownCost } from "./format.js";
import { changePixel, pixelOf } from "./palette.js";
import { matches } from "./search.js";

/** @param {Float64Array} inclusive */
function ownOf(inclusive) {
  const own = inclusive.slice();
  paths.parent.forEach((parent, path) => {
    if (parent >= 0) own[parent] -= inclusive[path];
  });
  return own;
}

/** A path is as wide as on the side where it costs more, so that what went away shows too. */
export function changedPaths() {
  const [old, rises, falls, noise] = (shownCost().changes ?? []).map(numbers);
  const now = old.map((cost, path) => cost + rises[path] - falls[path]);
  const sizes = rises.map((rise, path) => rise + falls[path]);
  const largest = sizes.reduce((most, size, path) => (size > noise[path] ? Math.max(most, size) : most), 1);
  const [ownBefore, ownNow] = [old, now].map(ownOf);
  return {
    tree: paths,
    widths: inclusiveOf(
      paths,
      ownNow.map((cost, path) => Math.max(0, cost, ownBefore[path])),
    ),
    sizes,
    /** @param {number} path */
    pixel(path) {
      if (matches.has(paths.fn[path])) return pixelOf(paths.fn[path]);
      const strength = sizes[path] > noise[path] ? 0.08 + 0.92 * Math.sqrt(sizes[path] / largest) : 0;
      return changePixel(rises[path] > 0 ? "dearer" : "cheaper", strength);
    },
    /** @param {number} path */
    details(path) {
      const [size, sign] = [sizes[path], falls[path] > 0 ? "-" : "+"];
      const relative = old[path] > 0 ? sign + share(size, old[path]) : "new";
      const verdict = size > noise[path] ? "" : ", within the noise";
      const change = size > 0 ? `${sign}${costText(size)} (${relative})${verdict}` : "unchanged";
      return [`${costText(old[path])} → ${amount(now[path])}`, change];
    },
  };
}
