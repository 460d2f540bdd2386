// The view, which lives in the URL so that a link, a reload or the Back button brings it back.

/** @typedef {"cost" | "thread" | "span" | "search" | "function" | "sort" | "code" | "flame" | "theme"} Choice */
/** @typedef {"zoom" | "bar" | "scroll" | "time" | "call" | "track"} GraphKey */
/** @typedef {Choice | GraphKey} Key */
/** @typedef {Partial<Record<Key, string | number | number[]>>} Changes An empty value removes its key. */

let view = new URLSearchParams(location.hash.slice(1));
/** @type {{keys: Key[], react: () => void}[]} */
const watchers = [];
let saving = 0;
/** @type {unknown} What made the newest step of the history. */
let lastGesture;

function save() {
  clearTimeout(saving);
  saving = 0;
  history.replaceState(null, "", `#${view}`);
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

/** @param {Changes} changes */
export function viewWith(changes, next = new URLSearchParams(view)) {
  for (const [key, value] of Object.entries(changes)) {
    const text = [value].flat().join("_");
    if (text) next.set(key, text);
    else next.delete(key);
  }
  return next;
}

/** @param {Changes} changes They become part of the newest step of the history. */
export function amend(changes) {
  show(viewWith(changes));
  // Browsers refuse a flood of changes to the URL, which zooming would make.
  saving ||= window.setTimeout(save, 100);
}

/**
 * Takes a step that Back undoes.
 * @param {Changes} changes
 * @param {unknown} [gesture] Changes in a row by one gesture, such as typing or a drag, are one step.
 */
export function set(changes, gesture) {
  if (gesture && gesture === lastGesture) return amend(changes);
  const next = viewWith(changes);
  if (String(next) === String(view)) return;
  if (saving) save();
  lastGesture = gesture;
  history.pushState(null, "", `#${next}`);
  show(next);
}

/** @param {Changes} changes They give the graphs other bars, so what referred to the old ones goes. */
export function withNewBars(changes) {
  const isOtherThread = "thread" in changes && String(changes.thread) !== get("thread");
  const isSame = Object.entries(changes).every(([key, value]) => String(value) === (view.get(key) ?? ""));
  return {
    ...(!isSame && { zoom: "", bar: "", scroll: "" }),
    ...(isOtherThread && { call: "", track: "" }),
    ...changes,
  };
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

addEventListener("popstate", () => {
  clearTimeout(saving);
  [saving, lastGesture] = [0, undefined];
  show(new URLSearchParams(location.hash.slice(1)));
});
