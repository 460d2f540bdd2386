// Turns the functions, threads and moments that the answer, the findings and the tables name into links.

import { costs } from "./costs.js";
import { data, isComparison, moduleName } from "./data.js";
import { find, findAll, make, rove } from "./dom.js";
import { revealChange } from "./flame.js";
import { familiar, functionsCalled, inlinersOf, nameTests } from "./search.js";
import { amend, set, viewWith, withNewBars } from "./state.js";
import { revealInTimeline } from "./timeline.js";
import { timeText } from "./tracks.js";

/** @import { Changes } from "./state.js" */

/** A word that only a name could be. */
const CODE = /\w[_(<…]|_\w|::|\+0x|[A-Za-z)]\.[A-Za-z(]|[a-z][A-Z]/;
/** What a sentence has before a name that might also be a plain word. */
const BEFORE_A_NAME = /(?:^ *|(?:\b(?:in|under|from|of|to run|where)|% for|[>:;]|% +) )$/;

/** @type {Map<string, number[]>} */
const byName = new Map();
for (const [fn, name] of data.names.entries()) byName.set(name, [...(byName.get(name) ?? []), fn]);
const threadByTid = new Map(data.threads.map((label, thread) => [label.split(" ").at(-1), thread]));

/** @param {string} text The functions that a report would print so, or else those that hold one inlined. */
function functionsPrintedAs(text) {
  const exact = byName.get(familiar(text));
  if (exact) return exact;
  const { isWhole, isPart, hasWords } = nameTests(text);
  for (const test of text.includes("…") ? [isWhole, isPart, hasWords] : [isWhole]) {
    const called = functionsCalled(test);
    const found = called.length > 0 ? called : inlinersOf(test).map(([fn]) => fn);
    if (found.length > 0) return found;
  }
  return [];
}

/**
 * @param {string} text
 * @param {Changes} view For a link that is copied.
 * @param {() => HTMLElement} go Changes the view, and gives the place to look at.
 */
function link(text, view, go) {
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    event.preventDefault();
    const place = go();
    (place.closest("section") ?? place).scrollIntoView();
    place.focus({ preventScroll: true });
  };
  return make("a", { href: `#${viewWith(view, new URLSearchParams())}`, onclick }, text);
}

/**
 * @param {string} text
 * @param {number[]} functions Of these, it leads to the dearest.
 * @param {Changes} selection The cost and the thread that the text is about.
 */
function functionLink(text, functions, selection) {
  if (isComparison) return link(text, { function: functions[0] }, () => revealChange(functions));
  const dearest = () =>
    functions.reduce((a, b) => (costs.byFunction.inclusive[b] > costs.byFunction.inclusive[a] ? b : a));
  return link(text, { ...selection, function: functions[0] }, () => {
    set({
      ...withNewBars({ cost: "", thread: "", span: "", ...selection }),
      search: "",
      code: "",
      function: functions[0],
    });
    // A finding on waits also names what others did meanwhile.
    if (costs.byFunction.inclusive[dearest()] === 0) amend({ cost: "", thread: "" });
    amend({ function: dearest() });
    return find("#detail");
  });
}

/**
 * @param {string} text
 * @param {Changes} selection
 * @param {string} place A selector.
 */
const selectionLink = (text, selection, place) =>
  link(text, selection, () => {
    set({ ...withNewBars({ cost: "", thread: "", span: "", ...selection }), search: "", function: "" });
    return find(place);
  });

/** @param {string} text How many more brackets it opens than it closes. */
const openBrackets = (text) =>
  text.replace(/operator[<>=]+|->/g, "").replace(/[^<(]/g, "").length -
  text.replace(/operator[<>=]+|->/g, "").replace(/[^>)]/g, "").length;

/** @param {string} prose Its words, of which a name with all in its brackets is one, and where each starts. */
function* wordsOf(prose) {
  const pieces = [...prose.matchAll(/\S+/g)];
  for (let at = 0; at < pieces.length; at++) {
    let word = pieces[at][0];
    const { index } = pieces[at];
    const mayGoOn = /^(?:[\w…~]|<\D|\(anonymous)/.test(word);
    while (mayGoOn && openBrackets(word) > 0 && at + 1 < pieces.length) word += ` ${pieces[++at][0]}`;
    if (word.endsWith(")") && /^const\b/.test(pieces[at + 1]?.[0] ?? "")) word += ` ${pieces[++at][0]}`;
    word = word.replace(/[.,;:]+$/, "");
    yield { index, word: openBrackets(word) < 0 ? word.slice(0, -1) : word };
  }
}

/**
 * Gives the functions and the threads that `paragraph` names.
 * @param {HTMLElement} paragraph
 * @param {Changes} selection
 */
function linkProse(paragraph, selection = {}) {
  const prose = paragraph.textContent ?? "";
  const parts = [];
  /** @type {{functions: number[][], threads: number[]}} */
  const named = { functions: [], threads: [] };
  let done = 0;
  for (const { index, word } of wordsOf(prose)) {
    const before = prose.slice(Math.max(0, index - 12), index);
    const thread = /thread $/i.test(before) ? threadByTid.get(word) : undefined;
    const mayBeName = /^[^\d(]|^\(anon/.test(word) && (CODE.test(word) || BEFORE_A_NAME.test(before));
    const functions = mayBeName && !/^(?:the|its|all|a|an|it)$/i.test(word) ? functionsPrintedAs(word) : [];
    if (thread === undefined && functions.length === 0) continue;
    if (thread === undefined) named.functions.push(functions);
    else named.threads.push(thread);
    const anchor =
      thread === undefined
        ? functionLink(word, functions, selection)
        : selectionLink(word, { ...selection, thread }, "#flame");
    parts.push(prose.slice(done, index), anchor);
    done = index + word.length;
  }
  paragraph.replaceChildren(...parts, prose.slice(done));
  return named;
}

/**
 * @param {HTMLElement} finding
 * @param {string | null} cost The one that shows it, unless that is the first.
 */
function linkFinding(finding, cost) {
  const selection = cost ? { cost } : {};
  const { functions, threads } = linkProse(finding, selection);
  const alone =
    threads.length === 1 && !/ and \d+ other/.test(finding.textContent ?? "") ? { thread: threads[0] } : {};
  const place = !cost && find("#lanes") ? "#lanes .lanes" : "#flame";
  const show =
    functions.length > 0
      ? functionLink("Show", functions[0], { ...selection, ...alone })
      : selectionLink("Show", { ...selection, ...alone }, place);
  finding.append(" ", Object.assign(show, { className: "show" }));
}

/** @param {HTMLTableRowElement} row */
function linkNames(row) {
  const texts = [...row.cells].map((cell) => cell.textContent);
  for (const cell of findAll(".name", row)) {
    const name = familiar(cell.title || cell.textContent);
    const all = functionsPrintedAs(name);
    const inModule = all.filter((fn) => texts.includes(moduleName(fn)));
    const label =
      all.length > 0 ? functionLink(name, inModule.length > 0 ? inModule : all, {}) : make("span");
    cell.replaceChildren(Object.assign(label, { className: "fitted", title: name }));
  }
}

/**
 * @param {HTMLTableRowElement} row
 * @param {HTMLElement} moment The cell that tells when its call or span began.
 */
function linkMoment(row, moment) {
  const [times, written] = [moment.dataset.times?.split("_").map(Number) ?? [], moment.textContent];
  // The timeline's axis counts from the start, and so does this. The time of day stays in the tooltip.
  const text = written.endsWith("UTC") ? timeText(times[0], 1000) : written;
  const anchor = link(text, { time: times }, () => revealInTimeline(times));
  moment.replaceChildren(Object.assign(anchor, { title: written }));
  row.onclick = ({ target }) => target !== anchor && anchor.click();
}

export function addLinks() {
  linkProse(find("h1"));
  for (const [at, finding] of findAll("#lead p:not([class])").entries())
    linkFinding(finding, data.findings[at]);
  for (const paragraph of findAll("#lead .bad, #evidence .line")) linkProse(paragraph);
  for (const section of findAll("#evidence section")) {
    for (const row of section.querySelector("tbody")?.rows ?? []) {
      const moment = find("[data-times]", row);
      if (moment) linkMoment(row, moment);
      else linkNames(row);
    }
    rove(section, "a");
  }
}
