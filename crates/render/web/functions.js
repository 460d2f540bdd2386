// The table of functions, which picks the one that the panes beside it show.

import { showCode } from "./code.js";
import { costs, figureText } from "./costs.js";
import { data, moduleName } from "./data.js";
import { showDetail } from "./detail.js";
import { find, findAll, make, makeTabStop, note, refill } from "./dom.js";
import { grouped, shownCost } from "./format.js";
import { shortened } from "./names.js";
import { isSearching, matches } from "./search.js";
import { get, getRow, set, watch } from "./state.js";
import { callsCells, fitTables, functionRow, longTable, numberCell, shareCell } from "./tables.js";

/** @returns {Record<string, (a: number, b: number) => number>} Each column's order. */
function orders() {
  const { own, inclusive, calls } = costs.byFunction;
  return {
    function: (a, b) => data.names[a].localeCompare(data.names[b]),
    self: (a, b) => own[b] - own[a] || inclusive[b] - inclusive[a],
    inclusive: (a, b) => inclusive[b] - inclusive[a],
    calls: (a, b) => calls[b] - calls[a],
    module: (a, b) => moduleName(a).localeCompare(moduleName(b)) || own[b] - own[a],
  };
}

/** @param {string} column */
function sortingTitle(column) {
  const sort = get("sort") || "self";
  const isText = column === "function" || column === "module";
  const onclick = () => set({ sort: sort === column ? `-${column}` : column });
  const title = make("th", { className: isText ? "text" : "number" });
  title.append(make("button", { type: "button", id: `sort-${column}`, onclick }, column));
  if (column === "self") title.colSpan = 2;
  if (sort.replace("-", "") === column)
    title.ariaSort = isText === (sort === column) ? "ascending" : "descending";
  return title;
}

/** @param {number} fn Whether it is part of the selection. */
const hasRun = (fn) => costs.byFunction.inclusive[fn] + costs.byFunction.calls[fn] > 0;

const listedFunctions = () =>
  [...data.names.keys()].filter((fn) => hasRun(fn) && (!isSearching() || matches.has(fn)));

/** @param {number} fn */
function tableRow(fn) {
  const { own, inclusive, calls } = costs.byFunction;
  const [ownText, allText] = [own, inclusive].map((column) => figureText(column[fn], inclusive[fn]));
  const figures =
    inclusive[fn] < costs.floor
      ? [ownText, "", allText].map(numberCell)
      : [
          numberCell(ownText),
          shareCell(own[fn], costs.total),
          shareCell(inclusive[fn], costs.total, allText),
        ];
  const module = make("td", { className: "text faint", title: moduleName(fn) }, moduleName(fn));
  const row = functionRow(
    fn,
    ...figures.slice(0, data.knowsInclusive ? 3 : 2),
    ...callsCells(fn, calls[fn]),
    module,
  );
  if (matches.get(fn)) row.cells[0].append(make("i", {}, matches.get(fn) ?? ""));
  return row;
}

function showTable() {
  const [, order] =
    Object.entries(orders()).find(([column]) => get("sort").replace("-", "") === column) ?? [];
  const listed = listedFunctions().sort(order ?? orders().self);
  if (get("sort").startsWith("-")) listed.reverse();
  const titles = Object.keys(orders()).filter(
    (column) => ({ calls: data.countsCalls, inclusive: data.knowsInclusive })[column] ?? true,
  );
  const arrive = (/** @type {HTMLElement} */ button) => {
    const fn = button.closest("tr")?.dataset.function;
    if (fn) set({ function: fn }, "walking the table");
  };
  const table = longTable(titles.map(sortingTitle), listed, tableRow, "function", arrive);
  const heading = make("h2", {}, "Functions ", make("i", {}, grouped(listed.length)));
  refill(find("#functions"), heading, listed.length > 0 ? table : note(whyNoRows()));
  fitTables(find("#functions"));
}

function whyNoRows() {
  if (matches.size > 0) return "Those that match the search are outside the selection.";
  return isSearching()
    ? "No function, file or module matches the search."
    : `None has ${shownCost().nouns[1]} here.`;
}

/** @param {number} fn */
function markRow(fn) {
  const row = find(`#functions tr[data-function="${fn}"]`);
  find("#functions .chosen")?.classList.remove("chosen");
  if (!row) return;
  row.classList.add("chosen");
  makeTabStop(findAll("#functions tbody button"), find("button", row));
  const box = find("#functions .scroll");
  const [least, most] = [
    row.offsetTop + row.offsetHeight - box.clientHeight,
    row.offsetTop - find("thead", box).offsetHeight,
  ];
  box.scrollTop = Math.min(most, Math.max(box.scrollTop, least));
}

/** The function that was picked, as long as it is part of the selection, or else the dearest in the table. */
function showChosen() {
  const [picked, order] = [getRow("function", data.names.length), orders().self];
  const dearest = () =>
    listedFunctions().reduce((best, fn) => (best < 0 || order(fn, best) < 0 ? fn : best), -1);
  const fn = hasRun(picked) ? picked : dearest();
  find("#detail").hidden = find("#code").hidden = fn < 0;
  if (fn < 0) return;
  const gone =
    picked >= 0 && picked !== fn ? [`${shortened(data.names[picked], 40)} is not in this selection.`] : [];
  showDetail(fn, ...gone.map((text) => make("p", { className: "scope" }, text)));
  showCode(fn);
  markRow(fn);
}

export function showFunctions() {
  find("#browser").hidden = false;
  // The browser takes the place of the table that is there for readers without scripts.
  for (const heading of findAll("#evidence h2")) {
    if (heading.textContent === "Functions" && !data.timeline) heading.parentElement?.remove();
  }
  watch(["cost", "thread", "span", "search", "sort"], showTable);
  watch(["cost", "thread", "span", "search", "sort", "function", "code"], showChosen);
}
