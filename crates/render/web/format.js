// Numbers as the terminal report writes them.

import { data } from "./data.js";
import { get } from "./state.js";

/** @param {number} number */
export const grouped = (number) => String(Math.round(number)).replace(/\B(?=(\d{3})+$)/g, ",");

/**
 * To three digits, or to as many as tell apart times that lie `resolution` apart.
 * @param {number} nanoseconds
 */
export function duration(nanoseconds, resolution = nanoseconds / 100) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(nanoseconds * 1.0005) / 3)));
  const decimals = Math.ceil(3 * power - Math.log10(Math.max(1, resolution)) - 1e-9);
  return `${(nanoseconds / 1000 ** power).toFixed(Math.max(0, decimals))} ${["ns", "µs", "ms", "s"][power]}`;
}

/**
 * Rounding never makes a share look like nothing or like everything.
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  const percent = (part / whole) * 100;
  if (!Number.isFinite(percent)) return "-";
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return percent >= 99.95 && percent < 100 ? ">99.9%" : `${percent.toFixed(1)}%`;
}

/** @param {number[]} span From and to, in nanoseconds. */
export const spanText = ([from, to]) =>
  [from, to].map((time) => (time > 0 ? duration(time, (to - from) / 100) : "0")).join(" to ");

/** The cost that the reader has picked. */
export const shownCost = () => data.costs.find(({ name }) => name === get("cost")) ?? data.costs[data.shown];

export const shownIndex = () => data.costs.indexOf(shownCost());

/** @param {number} cost For a table. */
export const costText = (cost) => (shownCost().isTime ? duration(cost) : grouped(cost));

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} cost For a sentence. */
export function amount(cost) {
  const { isTime, nouns } = shownCost();
  return isTime ? duration(cost) : `${grouped(cost)} ${nouns[Number(cost !== 1)]}`;
}
