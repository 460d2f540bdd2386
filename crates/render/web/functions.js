// The table of functions, and the callers, callees and code of the selected one.

import { costs, isFolded } from "./costs.js";
import { briefName, data, isInlined, moduleName, paths } from "./data.js";
import { find, make } from "./dom.js";
import { amount, costText, counted, grouped, share, shownCost } from "./format.js";
import { matches } from "./palette.js";
import { get, getRow, set, watch } from "./state.js";

const ROWS_AT_A_TIME = 100;

/** @param {string} text */
const numberCell = (text) => make("td", { className: "number" }, text);

/**
 * A cell with a bar behind its text.
 * @param {number} part
 * @param {number} whole
 */
function shareCell(part, whole, text = share(part, whole)) {
  const cell = make("td", { className: "number", title: share(part, whole) }, text);
  cell.style.setProperty("--share", `${(part / whole) * 100}%`);
  return cell;
}

/**
 * @param {number} callee An inlined function is never called.
 * @param {number} calls
 */
const callsCells = (callee, calls) =>
  data.countsCalls ? [numberCell(isInlined[callee] ? "" : grouped(calls))] : [];

/**
 * A row that starts with the name of `fn`, and selects it.
 * @param {number} fn
 * @param {number} room For its name, in letters.
 * @param {HTMLElement[]} cells
 */
function functionRow(fn, room, ...cells) {
  const name = make("button", { type: "button", title: data.names[fn] }, briefName(fn, room));
  const row = make(
    "tr",
    { onclick: () => set({ function: fn }) },
    make("td", { className: "name" }, name),
    ...cells,
  );
  row.dataset.function = String(fn);
  return row;
}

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
  const onclick = () => {
    set({ sort: sort === column ? `-${column}` : column });
    find(`#sort-${column}`).focus();
  };
  const title = make("th", { className: isText ? "text" : "number" });
  title.append(make("button", { type: "button", id: `sort-${column}`, onclick }, column));
  if (column === "self") title.colSpan = 2;
  if (sort.replace("-", "") === column)
    title.ariaSort = isText === (sort === column) ? "ascending" : "descending";
  return title;
}

function showTable() {
  const { own, inclusive, calls } = costs.byFunction;
  const isListed = (/** @type {number} */ fn) =>
    inclusive[fn] + calls[fn] > 0 && (!get("search") || matches[fn]);
  const [, order] =
    Object.entries(orders()).find(([column]) => get("sort").replace("-", "") === column) ?? [];
  const listed = [...data.names.keys()].filter(isListed).sort(order ?? orders().self);
  if (get("sort").startsWith("-")) listed.reverse();
  const body = make("tbody");
  const more = make("button", { type: "button", className: "more" });
  more.onclick = () => {
    for (const fn of listed.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME)) {
      const cells = [
        numberCell(costText(own[fn])),
        shareCell(own[fn], costs.total),
        shareCell(inclusive[fn], costs.total, costText(inclusive[fn])),
      ];
      const module = make("td", { className: "text faint" }, moduleName(fn));
      body.append(functionRow(fn, 36, ...cells, ...callsCells(fn, calls[fn]), module));
    }
    more.textContent = `and ${counted(listed.length - body.rows.length, "more function")}`;
    more.hidden = body.rows.length === listed.length;
  };
  more.click();
  const titles = Object.keys(orders()).filter((column) => column !== "calls" || data.countsCalls);
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...titles.map(sortingTitle))), body);
  const heading = make("h2", {}, "Functions ", make("i", {}, grouped(listed.length)));
  find("#functions").replaceChildren(heading, make("div", { className: "scroll" }, table, more));
}

/**
 * @param {number} fn
 * @param {"Callers" | "Callees"} title
 */
function neighbours(fn, title) {
  const { inclusive, calls, folded } = costs.byPath;
  /** @type {Map<number, {cost: number, calls: number}>} */
  const edges = new Map();
  /** @type {(caller: number, callee: number, cost: number, calls: number) => void} */
  const add = (caller, callee, cost, calls) => {
    if (paths.fn[title === "Callers" ? callee : caller] !== fn || caller < 0) return;
    const other = paths.fn[title === "Callers" ? caller : callee];
    const edge = edges.get(other) ?? { cost: 0, calls: 0 };
    edges.set(other, { cost: edge.cost + cost, calls: edge.calls + calls });
  };
  /** @type {number[][]} The other end and the depth of each call in progress. One like it adds nothing. */
  const [open, depths] = [[], []];
  for (let path = 0; path < inclusive.length; path++) {
    const parent = paths.parent[path];
    while (depths.length > 0 && depths[depths.length - 1] >= paths.depth[path]) {
      depths.pop();
      open.pop();
    }
    if (inclusive[path] + calls[path] === 0 || parent < 0 || isFolded(path)) continue;
    if (paths.fn[title === "Callers" ? path : parent] !== fn) continue;
    const other = paths.fn[title === "Callers" ? parent : path];
    const isFirst = other !== fn && !open.includes(other);
    if (isFirst) {
      open.push(other);
      depths.push(paths.depth[path]);
    }
    add(parent, path, isFirst ? inclusive[path] : 0, calls[path]);
  }
  for (const call of folded) add(call.caller, call.callee, call.inclusive, call.calls);
  if (edges.size === 0) return [];
  const dearest = [...edges]
    .sort(([, a], [, b]) => b.cost - a.cost || b.calls - a.calls)
    .slice(0, ROWS_AT_A_TIME);
  const rows = dearest.map(([other, { cost, calls }]) => {
    const callee = title === "Callers" ? fn : other;
    const cells =
      cost > 0 || costs.byFunction.inclusive[callee] === 0 || shownCost() !== data.costs[0]
        ? [numberCell(costText(cost)), shareCell(cost, costs.byFunction.inclusive[fn])]
        : [numberCell("recursive"), numberCell("")];
    return functionRow(other, 60, ...cells, ...callsCells(callee, calls));
  });
  const titles = ["inclusive", "share", ...(data.countsCalls ? ["calls"] : [])];
  const head = make("tr", {}, make("th"), ...titles.map((text) => make("th", { className: "number" }, text)));
  const table = make("table", {}, make("thead", {}, head), make("tbody", {}, ...rows));
  const heading = make("h2", {}, `${title} `, make("i", {}, grouped(edges.size)));
  return [
    make(
      "section",
      { className: `edges ${title.toLowerCase()}` },
      heading,
      make("div", { className: "scroll" }, table),
    ),
  ];
}

/** @param {number} fn */
function codeOf(fn) {
  const code = make("div", { className: "code" });
  // src/html/code.rs wrote and escaped it.
  code.innerHTML = data.code[fn] ?? "";
  const written = data.costs[data.shown];
  if (data.code[fn] && (get("thread") || get("span") || shownCost() !== written)) {
    const note = `The counts below are the ${written.nouns[1]} of all threads and the whole run.`;
    code.prepend(make("p", { className: "faint" }, note));
  } else if (!data.code[fn] && costs.byFunction.own[fn] > 0 && Object.keys(data.code).length > 0) {
    code.append(
      make("p", { className: "faint" }, "Its code is not in this page. Try whycpu report --function."),
    );
  }
  return code;
}

function showDetail() {
  const { own, inclusive, calls } = costs.byFunction;
  const chosen = getRow("function", data.names.length);
  const fn =
    chosen >= 0 ? chosen : own.reduce((dearest, cost, at) => (cost > own[dearest] ? at : dearest), 0);
  for (const row of find("#functions").querySelectorAll("tr")) {
    row.classList.toggle("chosen", row.dataset.function === String(fn));
  }
  const called = data.countsCalls && !isInlined[fn] ? `, in ${counted(calls[fn], "call")}` : "";
  const summary = `${amount(own[fn])} itself and ${costText(inclusive[fn])} with its callees${called}`;
  find("#detail").replaceChildren(
    make("h2", { className: "name" }, data.names[fn], " ", make("i", {}, moduleName(fn))),
    make("p", { className: "faint" }, summary),
    make(
      "div",
      { className: "scroll" },
      ...neighbours(fn, "Callers"),
      ...neighbours(fn, "Callees"),
      codeOf(fn),
    ),
  );
}

export function showFunctions() {
  find("#browser").hidden = false;
  // The browser takes the place of the table that is there for readers without scripts.
  for (const heading of find("#evidence").querySelectorAll("h2")) {
    if (heading.textContent === "Functions" && !data.timeline) heading.parentElement?.remove();
  }
  watch(["cost", "thread", "span", "search", "sort"], showTable);
  watch(["cost", "thread", "span", "search", "sort", "function"], showDetail);
  find("#functions").addEventListener("keydown", (event) => {
    const row = /** @type {HTMLElement} */ (event.target).closest("tbody tr");
    const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    find("button", next).focus();
    find("button", next).click();
  });
}
