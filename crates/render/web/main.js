// Turns on the views that the data allows, and the controls that they share.

import { costs } from "./costs.js";
import { data, paths } from "./data.js";
import { find } from "./dom.js";
import { showFlame, toggleFlame } from "./flame.js";
import { amount, duration, share, shownCost } from "./format.js";
import { showFunctions } from "./functions.js";
import { enableLanes } from "./lanes.js";
import { isDark, matches } from "./palette.js";
import { get, getRange, set, watch } from "./state.js";
import { showTimeline } from "./timeline.js";

const search = /** @type {HTMLInputElement} */ (find("#search"));

/** The cost in or below the functions that the search matches. */
function matchedCost() {
  const inside = new Uint8Array(paths.fn.length);
  return costs.byPath.own.reduce((sum, cost, path) => {
    inside[path] = matches[paths.fn[path]] || inside[paths.parent[path]];
    return inside[path] ? sum + cost : sum;
  }, 0);
}

function showFilters() {
  find("#filters").hidden = find("#keys").hidden = false;
  const threads = /** @type {HTMLSelectElement} */ (find("#thread"));
  threads.hidden = data.threads.length < 2;
  threads.add(new Option("All threads", ""));
  for (const [thread, name] of data.threads.entries()) threads.add(new Option(name, String(thread)));
  threads.addEventListener("change", () => set({ thread: threads.value, zoom: "" }));
  const picker = /** @type {HTMLSelectElement} */ (find("#cost"));
  picker.hidden = data.costs.length < 2;
  for (const { name } of data.costs) picker.add(new Option(name, name));
  picker.addEventListener("change", () => set({ cost: picker.value, zoom: "" }));
  search.addEventListener("input", () => set({ search: search.value }));
  find("#span").addEventListener("click", () => set({ span: "", zoom: "" }));
  watch(["cost", "thread", "span", "search"], () => {
    const span = getRange("span");
    threads.value = get("thread");
    picker.value = shownCost().name;
    const written = data.costs[data.shown];
    find("#other-cost").textContent =
      shownCost() === written ? "" : `The listings and the tables below are of ${written.name}.`;
    search.value = get("search");
    find("#span").hidden = !span;
    if (span)
      find("#span").textContent =
        `${span.map((time) => duration(time, (span[1] - span[0]) / 100)).join(" to ")} ✕`;
    const matched = get("search") ? `${share(matchedCost(), costs.total)} in or below matches, of ` : "";
    find("#selected").textContent = data.changes ? "" : matched + amount(costs.total);
  });
}

const toggleTheme = () => set({ theme: isDark() ? "light" : "dark" });
find("#theme").hidden = false;
find("#theme").addEventListener("click", toggleTheme);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = event.target === search || event.target instanceof HTMLSelectElement;
  if (event.key === "Escape" && event.target === search) {
    set({ search: "" });
    search.blur();
  } else if (isTyping) return;
  else if (event.key === "Escape" && (get("zoom") || get("time"))) set({ zoom: "", time: "" });
  else if (event.key === "Escape") set({ thread: "", span: "", search: "", function: "" });
  else if (event.key === "/") search.select();
  else if (event.key === "b") toggleFlame();
  else if (event.key === "t") toggleTheme();
  else return;
  event.preventDefault();
});

const lanes = document.getElementById("lanes");
if (lanes) enableLanes(lanes);
if (paths.fn.length > 0) {
  showFilters();
  if (data.timeline) showTimeline(data.timeline);
  showFlame();
  if (!data.changes) showFunctions();
}
// The graphs asked for their frames first, so they are drawn by now.
requestAnimationFrame(() => {
  document.body.dataset.ready = String(Math.round(performance.now()));
});
