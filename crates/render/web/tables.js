// The parts that tables are made of, and how they fit the window.

import { data, isInlined } from "./data.js";
import { find, findAll, make, rove } from "./dom.js";
import { counted, grouped, share } from "./format.js";
import { shortened } from "./names.js";
import { set } from "./state.js";

const ROWS_AT_A_TIME = 100;
/** In pixels, on both sides together. */
const CELL_PADDING = 16;

/** @param {string} text */
export const numberCell = (text) => make("td", { className: "number" }, text);
/** @param {string} text */
export const numberTitle = (text) => make("th", { className: "number" }, text);

/**
 * A cell with a bar behind its text.
 * @param {number} part
 * @param {number} whole
 */
export function shareCell(part, whole, text = share(part, whole)) {
  const cell = make("td", { className: "number", title: share(part, whole) }, text);
  cell.style.setProperty("--share", `${(part / whole) * 100}%`);
  return cell;
}

/**
 * @param {number} callee An inlined function is never called.
 * @param {number} calls
 */
export const callsCells = (callee, calls) =>
  data.countsCalls ? [numberCell(isInlined[callee] ? "" : grouped(calls))] : [];

/**
 * A row that starts with the name of `fn`, and selects it.
 * @param {number} fn
 * @param {HTMLElement[]} cells
 */
export function functionRow(fn, ...cells) {
  const name = make("button", { type: "button", className: "fitted", title: data.names[fn], tabIndex: -1 });
  const row = make(
    "tr",
    { onclick: () => set({ function: fn }) },
    make("td", { className: "name" }, name),
    ...cells,
  );
  row.dataset.function = String(fn);
  return row;
}

/**
 * A table that scrolls, and gets more of its rows on request.
 * @template Item
 * @param {HTMLElement[]} titles
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} row
 * @param {string} noun
 * @param {(item: HTMLElement) => void} [arrive] Is given each button that the arrows reach.
 */
export function longTable(titles, items, row, noun, arrive) {
  const [body, more] = [make("tbody"), make("button", { type: "button", className: "more" })];
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...titles)), body);
  const box = make("div", { className: "scroll", tabIndex: -1 }, table, more);
  const extend = () => {
    const added = items.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME).map(row);
    body.append(...added);
    more.textContent = `and ${counted(items.length - body.rows.length, `more ${noun}`)}`;
    more.hidden = body.rows.length === items.length;
    return added;
  };
  more.onclick = () => {
    const [first] = extend();
    fitTables(box);
    find("button", first)?.focus();
  };
  extend();
  rove(box, "tbody button, .more", arrive);
  return box;
}

/** @param {HTMLTableElement} table Gives each cell the title of its column, which a stacked row shows. */
function labelCells({ tHead, tBodies }) {
  const titles = [...(tHead?.rows[0].cells ?? [])].flatMap((title) => [
    title.textContent ?? "",
    ...Array(title.colSpan - 1).fill(""),
  ]);
  for (const row of tBodies[0].rows)
    for (const cell of row.cells) cell.dataset.title = titles[cell.cellIndex];
}

const ruler = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d"));

/**
 * Stacks the cells of each table that is too wide for its box, and gives each name as many letters as fit.
 * All are measured before any is changed, so that the page is not laid out again for each.
 * @param {HTMLElement} within
 */
export function fitTables(within) {
  const tables = [...within.querySelectorAll("table")].filter((table) => !table.matches(".listing"));
  for (const table of tables) table.classList.remove("stacked");
  for (const table of tables.filter(
    (table) => table.offsetWidth > (table.parentElement?.clientWidth ?? 0) + 1,
  )) {
    labelCells(table);
    table.classList.add("stacked");
  }
  const names = findAll(".fitted", within);
  if (names.length === 0) return;
  const { fontSize, fontFamily } = getComputedStyle(names[names.length - 1]);
  ruler.font = `${fontSize} ${fontFamily}`;
  const letter = ruler.measureText("m").width;
  const rooms = names.map((name) => ((name.parentElement?.clientWidth ?? 0) - CELL_PADDING) / letter);
  names.forEach((name, index) => {
    const scopes = shortened(name.title, rooms[index]).split(/(?<=::)/);
    name.replaceChildren(...scopes.flatMap((scope) => [scope, make("wbr")]));
  });
}
