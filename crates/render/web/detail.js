// The figures, callers and callees of the selected function.

import { costs, figureText } from "./costs.js";
import { data, isInlined, moduleName } from "./data.js";
import { find, make, note, refill } from "./dom.js";
import { edgesOf } from "./edges.js";
import { amount, costText, counted, grouped, shownCost } from "./format.js";
import { shortened } from "./names.js";
import {
  callsCells,
  fitTables,
  functionRow,
  longTable,
  numberCell,
  numberTitle,
  shareCell,
} from "./tables.js";

/** @import { Side } from "./edges.js" */

/** The letters that a heading has for a name. */
const HEADING_ROOM = 64;

/**
 * @param {number} fn
 * @param {Side} side
 */
function neighbours(fn, side) {
  const [edges, { inclusive }] = [edgesOf(fn, side), costs.byFunction];
  if (edges.length === 0) return [];
  const row = (/** @type {(typeof edges)[number]} */ { other, cost, calls }) => {
    const callee = side === "callers" ? fn : other;
    // Every call has some of the first cost, so where an edge has none, an outer call holds it.
    const isRecursive =
      other === fn ||
      (cost === 0 && inclusive[callee] > 0 && shownCost() === data.costs[0] && costs.floor === 0);
    const part = isRecursive || cost < costs.floor ? numberCell("") : shareCell(cost, inclusive[fn]);
    return functionRow(
      other,
      numberCell(isRecursive ? "recursive" : figureText(cost)),
      part,
      ...callsCells(callee, calls),
    );
  };
  const heading = make(
    "th",
    {},
    make("b", {}, side === "callers" ? "Callers " : "Callees "),
    grouped(edges.length),
  );
  const titles = ["inclusive", "share", ...(data.countsCalls ? ["calls"] : [])].map(numberTitle);
  return [Object.assign(longTable([heading, ...titles], edges, row, side.slice(0, -1)), { id: side })];
}

/** @param {number} fn */
function summaryOf(fn) {
  const { own, inclusive, calls } = costs.byFunction;
  const called = data.countsCalls && !isInlined[fn] ? `, in ${counted(calls[fn], "call")}` : "";
  if (!data.knowsInclusive) return `${amount(own[fn])} itself${called}`;
  if (inclusive[fn] < costs.floor) return `Under ${amount(costs.floor)} with its callees${called}`;
  return `${amount(own[fn])} itself and ${costText(inclusive[fn])} with its callees${called}`;
}

/**
 * @param {number} fn
 * @param {HTMLElement[]} remarks
 */
export function showDetail(fn, ...remarks) {
  const [name, brief] = [data.names[fn], shortened(data.names[fn], HEADING_ROOM)];
  const whole = brief === name ? [] : [make("details", {}, make("summary", {}, "whole name"), name)];
  refill(
    find("#detail"),
    ...remarks,
    make("h2", { className: "name" }, brief, " ", make("i", {}, moduleName(fn))),
    ...whole,
    note(summaryOf(fn)),
    ...neighbours(fn, "callers"),
    ...neighbours(fn, "callees"),
  );
  fitTables(find("#detail"));
}
