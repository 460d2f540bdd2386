// Finds functions by a name as any report prints it, by their file or module, or by what is inlined into them.

import { data, moduleName, rising } from "./data.js";
import { formsOf, withoutMark } from "./names.js";
import { get, watch } from "./state.js";

/** @typedef {[fn: number, reason: string]} Found The reason is empty where the name itself matches. */

/** @param {string} text */
export const familiar = (text) =>
  data.familiar.reduce((text, [spelled, usual]) => text.replaceAll(spelled, usual), text);
/** @param {string} text */
const squeezed = (text) => text.toLowerCase().replaceAll(" ", "");

/**
 * @param {string} text
 * @param {string[]} pieces
 */
function holdsInOrder(text, pieces) {
  let at = 0;
  return pieces.every((piece) => {
    const found = text.indexOf(piece, at);
    at = found + piece.length;
    return found >= 0;
  });
}

/** @param {string} typed The ways in which it can match a name. */
export function nameTests(typed) {
  const name = withoutMark(familiar(typed)).replace(/^…(?:::)?|…+$/g, "");
  const text = squeezed(name);
  const [pieces, words] = [text.split("*"), name.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? []];
  const longest = words.reduce((longest, word) => (word.length > longest.length ? word : longest), "");
  /** @type {(test: (form: string) => boolean) => (name: string) => boolean} */
  const anyForm = (test) => (name) =>
    name.toLowerCase().includes(longest) &&
    (test(squeezed(name)) ||
      [...formsOf(name).shorter, formsOf(name).plain].some((it) => test(squeezed(it))));
  return {
    /** A form of the name is the text, but for its outer scopes or its return type. */
    isWhole: anyForm((form) => form.endsWith(text) && !/\w/.test(form.at(-text.length - 1) ?? "")),
    isPart: anyForm((form) => holdsInOrder(form, pieces)),
    /** @param {string} name */
    hasWords: (name) => words.length > 1 && holdsInOrder(name.toLowerCase(), words),
  };
}

/** @param {(name: string) => boolean} test */
export const functionsCalled = (test) => [...data.names.keys()].filter((fn) => test(data.names[fn]));

/**
 * @param {(name: string) => boolean} test
 * @returns {Found[]}
 */
export const inlinersOf = (test) =>
  data.code.inlined
    .filter(({ name }) => test(name))
    .flatMap(({ name, holders }) =>
      Array.from(rising(holders), (fn) => because(fn, `inlines ${formsOf(name).shorter.at(-1)}`)),
    );

/** @type {(fn: number, reason?: string) => Found} */
const because = (fn, reason = "") => [fn, reason];

/** @param {(path: string) => boolean} test Of a source file or a module. */
function functionsIn(test) {
  const files = data.code.files.filter(({ path }) => test(path.toLowerCase()));
  const modules = new Set(data.modules.filter((name) => test(name.toLowerCase())));
  return [
    ...files.flatMap(({ path, holders }) =>
      Array.from(rising(holders), (fn) => because(fn, `in ${path.split("/").at(-1)}`)),
    ),
    ...[...data.names.keys()]
      .filter((fn) => modules.has(moduleName(fn)))
      .map((fn) => because(fn, `in ${moduleName(fn)}`)),
  ];
}

/** @param {string} typed A close match hides the looser ones. */
function search(typed) {
  const { isWhole, isPart, hasWords } = nameTests(typed);
  const named = (/** @type {typeof isPart} */ test) => functionsCalled(test).map((fn) => because(fn));
  const place = typed.toLowerCase().replace(/:\d+$/, "");
  const parts = named(isPart);
  const isFunction = parts.some(([fn]) => isWhole(data.names[fn]));
  const attempts = [
    () => [
      ...(isFunction
        ? []
        : [...functionsIn((path) => `/${path}`.endsWith(`/${place}`)), ...inlinersOf(isWhole)]),
      ...parts,
    ],
    () => [...functionsIn((path) => path.includes(place)), ...inlinersOf(isPart)],
    () => [...inlinersOf(hasWords), ...named(hasWords)],
  ];
  return new Map(
    attempts.reduce((found, attempt) => (found.length > 0 ? found : attempt()), /** @type {Found[]} */ ([])),
  );
}

export const isSearching = () => get("search").trim() !== "";

/** @type {Map<number, string>} The functions that the search matches, with the reasons. */
export let matches;
watch(["search"], () => {
  matches = isSearching() ? search(get("search").trim()) : new Map();
});
