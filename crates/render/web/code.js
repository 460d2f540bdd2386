// The code of the selected function, opened at its dearest line.

import { data } from "./data.js";
import { find, make, note, refill } from "./dom.js";
import { costText, counted, shownCost } from "./format.js";
import { listingOf } from "./listing.js";
import { formsOf } from "./names.js";
import { get, set } from "./state.js";
import {
  callsCells,
  fitTables,
  functionRow,
  longTable,
  numberCell,
  numberTitle,
  shareCell,
} from "./tables.js";

/** @import { Listing, Sum } from "./listing.js" */

/** A browser is slow to lay out a table of thousands of rows. */
const MOST_LINES = 300;
/** The lines around one that has a cost. src/html/sources.rs keeps their text. */
const NEIGHBOURS = [-2, -1, 0, 1, 2];
/** A row with this share of the function's cost stands out. */
const HOT_SHARE = 0.05;

/** @type {<Row extends {inclusive: number}>(rows: Row[]) => Row[]} */
const dearestFirst = (rows) => rows.toSorted((a, b) => b.inclusive - a.inclusive);

/**
 * @typedef {object} CodeRow
 * @property {number} inclusive
 * @property {boolean} isDearest
 * @property {number[]} figures
 * @property {string[]} texts
 */

/**
 * A column of figures that are all 0 is left out.
 * @param {string[]} figures Their titles.
 * @param {string[]} texts Their titles. The last is of the code.
 * @param {(CodeRow | string)[]} rows A string is a heading, or if empty a gap.
 * @param {number} whole
 */
function codeTable(figures, texts, rows, whole) {
  const costed = rows.filter((row) => typeof row !== "string");
  const used = [...figures.keys()].filter((column) => costed.some((row) => row.figures[column] > 0));
  /** @type {(tag: "td" | "th", className: string, text: string) => HTMLElement} */
  const cell = (tag, className, text) => make(tag, { className }, text);
  /** @type {(tag: "td" | "th", texts: string[]) => HTMLElement[]} */
  const textCells = (tag, texts) =>
    texts.map((text, column) =>
      cell(tag, column === texts.length - 1 ? "" : column ? "place minor" : "place", text),
    );
  const body = rows.map((row) => {
    if (typeof row === "string") {
      const span = { colSpan: used.length + 1 + texts.length, className: row ? "file" : "faint" };
      return make("tr", {}, make("td", span, row || "⋮"));
    }
    const { inclusive } = row;
    const tone =
      inclusive === 0 ? "faint" : row.isDearest ? "dearest" : inclusive >= whole * HOT_SHARE ? "strong" : "";
    const numbers = used.map((column) =>
      cell("td", "number minor", row.figures[column] ? costText(row.figures[column]) : ""),
    );
    const part = inclusive > 0 ? shareCell(inclusive, whole) : numberCell("");
    return make("tr", { className: tone }, ...numbers, part, ...textCells("td", row.texts));
  });
  const titles = [...used.map((column) => cell("th", "number minor", figures[column])), numberTitle("share")];
  const head = make("thead", {}, make("tr", {}, ...titles, ...textCells("th", texts)));
  return make(
    "div",
    { className: "scroll", tabIndex: 0 },
    make("table", { className: "listing" }, head, make("tbody", {}, ...body)),
  );
}

/** @param {Listing} listing */
function sourceView({ lines, whole }) {
  const shown = dearestFirst(lines).slice(0, MOST_LINES);
  // A line of the function itself holds what is inlined there, so the function opens at one of those.
  const ranked = shown.toSorted((a, b) => Number(a.isInlined) - Number(b.isInlined));
  const files = new Set(ranked.map(({ file }) => file));
  const rows = [...files].flatMap((file) => {
    const { path, text } = data.code.files[file];
    const sums = new Map(lines.filter((line) => line.file === file).map((line) => [line.number, line]));
    const near = shown
      .filter((line) => line.file === file)
      .flatMap(({ number }) =>
        NEIGHBOURS.map((by) => number + by).filter((at) => at === number || text?.[at] !== undefined),
      );
    const ofFile = [...new Set(near)]
      .sort((a, b) => a - b)
      .flatMap((number, at, all) => {
        const { own = 0, withInlined = 0, inclusive = 0 } = sums.get(number) ?? {};
        const figures = [own, withInlined > own ? withInlined : 0, inclusive > withInlined ? inclusive : 0];
        const isDearest = sums.get(number) === ranked[0];
        const row = { inclusive, isDearest, figures, texts: [String(number), text?.[number] ?? ""] };
        return text && all[at - 1] < number - 1 ? ["", row] : [row];
      });
    return [path, ...ofFile];
  });
  const notes = [
    !data.code.files[[...files][0]].text &&
      "The page has no source text. To add it, run whycpu report --keep-source -o FILE.html where the sources are.",
    lines.length > MOST_LINES && `These are the dearest of its ${counted(lines.length, "line")}.`,
  ];
  return [
    ...notes.flatMap((text) => (text ? note(text) : [])),
    codeTable(["self", "with inlined", "with callees"], ["line", ""], rows, whole),
  ];
}

/** @param {Listing} listing */
function disassemblyView({ instructions, isPartial, lines, whole }) {
  const [dearest] = dearestFirst(instructions);
  const rows = instructions.map(({ address, text, position, own, inclusive }, at) => {
    const line = position === instructions[at - 1]?.position ? "" : position;
    const isDearest = instructions[at] === dearest;
    return text && { inclusive, isDearest, figures: [own, inclusive - own], texts: [address, line, text] };
  });
  const notes = [
    lines.length === 0 && "It has no line information. Build it with -g, or install its debug files.",
    isPartial && "Only its dearest parts are here; whycpu report --function with --rows 0 shows all.",
  ];
  return [
    ...notes.flatMap((text) => (text ? note(text) : [])),
    codeTable(["self", "in callees"], ["address", "", ""], rows, whole),
  ];
}

/**
 * @param {Listing} listing
 * @param {number} fn
 */
function callsView({ calls, whole }, fn) {
  const titles = ["inclusive", "share", ...(data.countsCalls ? ["calls"] : []), "at"].map(numberTitle);
  const dearest = calls.toSorted((a, b) => b.cost - a.cost || b.calls - a.calls);
  const row = (/** @type {Listing["calls"][number]} */ { callee, cost, calls, position }) => {
    const figures =
      callee === fn
        ? ["recursive", ""].map(numberCell)
        : [numberCell(costText(cost)), shareCell(cost, whole)];
    return functionRow(callee, ...figures, ...callsCells(callee, calls), numberCell(position));
  };
  return [longTable([make("th", {}, "callee"), ...titles], dearest, row, "call site")];
}

/** @param {Listing} listing */
function inlinedView({ inlined, whole }) {
  const titles = ["self", "with inlined", "with callees", "share"].map(numberTitle);
  const row = (/** @type {Sum & {name: string}} */ { name, own, withInlined, inclusive }) => {
    const label = make("td", { className: "name" }, make("span", { className: "fitted", title: name }));
    return make(
      "tr",
      {},
      label,
      ...[own, withInlined, inclusive].map(costText).map(numberCell),
      shareCell(inclusive, whole),
    );
  };
  return [longTable([make("th", {}, "function"), ...titles], dearestFirst(inlined), row, "function")];
}

/** @type {{key: "lines" | "instructions" | "calls" | "inlined", title: string, draw: typeof callsView}[]} */
const CODE_VIEWS = [
  { key: "lines", title: "Source", draw: sourceView },
  { key: "instructions", title: "Disassembly", draw: disassemblyView },
  { key: "calls", title: "Call sites", draw: callsView },
  { key: "inlined", title: "Inlined into it", draw: inlinedView },
];

/** @param {number} fn */
function whyNoCode(fn) {
  if (data.timeline?.givesCosts)
    return "A trace knows only the times of calls by their line, and the page has none for this function.";
  if (data.code.listings[fn])
    return `It has no ${shownCost().nouns[1]} here that are known by line or address.`;
  if (Object.keys(data.code.listings).length === 0)
    return "This result does not know its costs by line or address.";
  return `Its code is not in the page, which has room only for the dearest. Try whycpu report --function '${formsOf(data.names[fn]).shorter.at(-1)}'.`;
}

/** @param {number} fn */
export function showCode(fn) {
  const [section, listing] = [find("#code"), listingOf(fn)];
  const views = CODE_VIEWS.filter(({ key }) => listing?.[key].length);
  const view = views.find(({ key }) => key === get("code")) ?? views[0];
  const heading = make("h2", {}, "Code");
  if (!listing || !view) return refill(section, heading, note(whyNoCode(fn)));
  const tabs = views.map(({ key, title }) =>
    make(
      "button",
      {
        type: "button",
        id: `code-${key}`,
        ariaPressed: String(key === view.key),
        onclick: () => set({ code: key }),
      },
      title,
    ),
  );
  const scope = listing.follows ? "" : "of all threads and the whole run, not of the selection";
  const bar = make(
    "div",
    { className: "bar" },
    heading,
    make("div", { className: "legend" }, make("span", { className: "scope" }, scope)),
    make("div", { className: "switch" }, ...tabs),
  );
  refill(section, bar, ...view.draw(listing, fn));
  fitTables(section);
  const [box, dearest] = [find(".scroll", section), find(".dearest", section)];
  if (dearest) box.scrollTop = dearest.offsetTop - box.clientHeight / 2;
}
