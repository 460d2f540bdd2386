// The keys that work anywhere in the page.

import { find, findAll } from "./dom.js";
import { toggleFlame } from "./flame.js";
import { isDark } from "./palette.js";
import { get, set, withNewBars } from "./state.js";

export const toggleTheme = () => set({ theme: isDark() ? "light" : "dark" });

/** @param {string} selector Focuses the first such element that is shown. */
const jumpTo = (selector) =>
  findAll(selector)
    .find((element) => element.checkVisibility())
    ?.focus();

function reset() {
  if (get("zoom") || get("time")) set({ zoom: "", time: "" });
  else set({ ...withNewBars({ thread: "", span: "" }), search: "", function: "", bar: "", call: "" });
}

/** @type {Record<string, () => void>} */
const ANYWHERE = {
  Escape: reset,
  "/": () => /** @type {HTMLInputElement} */ (find("#search")).select(),
  b: toggleFlame,
  t: toggleTheme,
  g: () => jumpTo("canvas"),
  f: () => jumpTo('#functions tbody [tabindex="0"]'),
  c: () => jumpTo('#callers [tabindex="0"]'),
  e: () => jumpTo('#callees [tabindex="0"]'),
  l: () => jumpTo('#code [tabindex="0"]'),
};

/** @type {Record<string, () => void>} */
const IN_THE_SEARCH = {
  Escape() {
    set({ search: "" });
    find("#search").blur();
  },
  Enter: ANYWHERE.f,
  ArrowDown: ANYWHERE.f,
};

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // In a menu, letters pick an entry.
  if (target instanceof HTMLSelectElement && /^\w$/.test(key)) return;
  const action = (target === find("#search") ? IN_THE_SEARCH : ANYWHERE)[key];
  if (!action) return;
  event.preventDefault();
  action();
});
