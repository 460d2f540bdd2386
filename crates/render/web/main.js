// Turns on the views that the data allows, and the controls that they share.

import { enableCharts } from "./charts.js";
import { costs } from "./costs.js";
import { data, isComparison, paths } from "./data.js";
import { find, findAll, make } from "./dom.js";
import { showFlame } from "./flame.js";
import { amount, counted, share, shownCost, spanText } from "./format.js";
import { showFunctions } from "./functions.js";
import { toggleTheme } from "./keys.js";
import { enableLanes } from "./lanes.js";
import { addLinks } from "./links.js";
import { isSearching, matches } from "./search.js";
import { get, getRange, set, watch, withNewBars } from "./state.js";
import { fitTables } from "./tables.js";
import { showTimeline } from "./timeline.js";

/** The share of the cost that is in or below the functions that the search matches. */
function matchedShare() {
  const inside = new Uint8Array(paths.fn.length);
  const inPaths = costs.byPath.inclusive.reduce((sum, cost, path) => {
    const isBelow = inside[paths.parent[path]];
    inside[path] = isBelow || Number(matches.has(paths.fn[path]));
    return inside[path] && !isBelow ? sum + cost : sum;
  }, 0);
  const dearest = [...matches.keys()].reduce((most, fn) => Math.max(most, costs.byFunction.inclusive[fn]), 0);
  return `${data.isTrimmed && matches.size > 0 ? "at least " : ""}${share(Math.max(inPaths, dearest), costs.total)}`;
}

function selectionText() {
  if (isComparison) return isSearching() ? `${counted(matches.size, "function")} found` : "";
  return (isSearching() ? `${matchedShare()} in or below matches, of ` : "") + amount(costs.total);
}

function showFilters() {
  find("#filters").hidden = find("#keys").hidden = false;
  const search = /** @type {HTMLInputElement} */ (find("#search"));
  const [threads, picker] = /** @type {HTMLSelectElement[]} */ ([find("#thread"), find("#cost")]);
  threads.hidden = data.threads.length < 2;
  threads.add(new Option("All threads", ""));
  for (const [thread, name] of data.threads.entries()) threads.add(new Option(name, String(thread)));
  threads.addEventListener("change", () => set(withNewBars({ thread: threads.value })));
  picker.hidden = data.costs.length < 2;
  for (const { name } of data.costs) picker.add(new Option(name, name));
  picker.addEventListener("change", () => set(withNewBars({ cost: picker.value })));
  search.addEventListener("input", () => set({ search: search.value, function: "" }, "typing"));
  find("#span").addEventListener("click", () => set(withNewBars({ span: "" })));
  watch(["cost", "thread", "span", "search"], () => {
    const span = getRange("span");
    [threads.value, picker.value, search.value] = [get("thread"), shownCost().name, get("search")];
    Object.assign(find("#span"), { hidden: !span, textContent: span ? `${spanText(span)} ✕` : "" });
    find("#selected").textContent = selectionText();
  });
}

/** The tables of the text report were written once, so each says so while something else is selected. */
function markFixedTables() {
  const marks = findAll("#evidence h2").map((heading) =>
    heading.appendChild(make("span", { className: "scope" })),
  );
  watch(["cost", "thread", "span", "search"], () => {
    const written = data.costs[data.shown];
    const scopes = [
      shownCost() !== written && `in ${written.nouns[1]}`,
      (get("thread") || get("span") || isSearching()) && "of the whole run, not of the selection",
    ];
    for (const mark of marks) mark.textContent = scopes.filter(Boolean).join(", ");
  });
}

find("#theme").hidden = false;
find("#theme").addEventListener("click", toggleTheme);
enableCharts();
if (find("#lanes")) enableLanes(find("#lanes"));
if (paths.fn.length > 0) {
  showFilters();
  if (data.timeline) showTimeline(data.timeline);
  showFlame();
  if (!isComparison) showFunctions();
  find("#function-keys").hidden = isComparison;
  addLinks();
  markFixedTables();
}
fitTables(find("main"));
addEventListener("resize", () => fitTables(find("main")));
// The graphs asked for their frames first, so they are drawn by now.
requestAnimationFrame(() => {
  document.body.dataset.ready = String(Math.round(performance.now()));
});
