// The view, which lives in the URL so that a link or a reload brings it back.

/** @typedef {"cost" | "thread" | "span" | "search" | "function" | "sort" | "flame" | "zoom" | "time" | "theme"} Key */

let view = new URLSearchParams(location.hash.slice(1));
/** @type {{keys: Key[], react: () => void}[]} */
const watchers = [];
let saving = 0;
let savedHash = location.hash;

/** A URL that someone else has just changed is left for `hashchange` to read. */
function save() {
  if (location.hash !== savedHash) return;
  history.replaceState(null, "", `#${view}`);
  savedHash = location.hash;
}

/** @param {Key} key */
export const get = (key) => view.get(key) ?? "";

/**
 * A row's number below `count`, or -1.
 * @param {Key} key
 * @param {number} count
 */
export const getRow = (key, count) =>
  /^\d+$/.test(get(key)) && Number(get(key)) < count ? Number(get(key)) : -1;

/**
 * @param {Key} key
 * @returns {[number, number] | undefined}
 */
export function getRange(key) {
  const [from, to] = get(key).split("_").map(Number);
  return from >= 0 && to > from && Number.isFinite(to) ? [from, to] : undefined;
}

/** @param {URLSearchParams} next */
function show(next) {
  const last = view;
  view = next;
  for (const { keys, react } of watchers) {
    if (keys.some((key) => last.get(key) !== next.get(key))) react();
  }
}

/** @param {Partial<Record<Key, string | number | number[]>>} changes An empty value removes its key. */
export function set(changes) {
  const next = new URLSearchParams(view);
  for (const [key, value] of Object.entries(changes)) {
    const text = [value].flat().join("_");
    if (text) next.set(key, text);
    else next.delete(key);
  }
  show(next);
  // Browsers refuse a flood of changes to the URL, which zooming would make.
  if (!saving) save();
  clearTimeout(saving);
  saving = window.setTimeout(() => {
    saving = 0;
    save();
  }, 100);
}

/**
 * Runs `react` now, and whenever one of `keys` changes. Those who watched first react first.
 * @param {Key[]} keys
 * @param {() => void} react
 */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

addEventListener("hashchange", () => {
  savedHash = location.hash;
  show(new URLSearchParams(location.hash.slice(1)));
});
