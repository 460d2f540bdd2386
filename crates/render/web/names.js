// Shortens names to the room that the window has for them, which only the browser knows.
// Each form is one that whycpu's flags accept.

import { data } from "./data.js";

const INLINED_MARK = " [inlined]";
/** A bracket, or something that only looks like one: an operator, an arrow, or the receiver of a Go method. */
const BRACKET = /(\boperator(?:\(\)|<=>|<<=?|>>=?|[<>]=?)|->|\.\(\*|\)\.|[<>()])/;
/** What tells nothing about a function: an unnamed scope, an ABI tag, or the mark of a clone. */
const CLUTTER =
  /\(anonymous namespace\)::|\[abi:\w+\]| \[clone .*|\.(?:isra|constprop|part|llvm|lto_priv)\.\d.*/g;
/** Rust's `<Type as Trait>` and `path::<impl Trait for Type>`, once their inner brackets are folded. */
const IMPLEMENTATION =
  /^(?:<|[\w:]*::<impl (?:.*? for )?)((?:[^<>]|<…>|->)*?)(?: as (?:[^<>]|<…>|->)*)?>(?=::)/;
const RETURN_TYPE = /^(?:(?!operator).)* (?!const\b)(?=\S*operator|\S+<…>\()/;
const QUALIFIERS = /(?<=\))(?: const| volatile| &&?)*(?: requires .*)?$/;
/** A part that means nothing without the function that it lies in, such as a closure. */
const ANONYMOUS = /^(?:[{<\d]|func\d|lambda\$)/;
const ARGUMENTS = /(?:::| )?<…>|\(…\)|(?<!operator)\(\)/g;

/**
 * `name` with the contents of brackets nested deeper than `kept` replaced by an ellipsis.
 * @param {string} name
 * @param {number} kept
 */
function foldBrackets(name, kept) {
  let [folded, depth] = ["", 0];
  for (const piece of name.split(BRACKET)) {
    if (piece === ">" || piece === ")") depth = Math.max(0, depth - 1);
    if (depth <= kept) folded += piece;
    else if (piece && !folded.endsWith("…")) folded += "…";
    if (piece === "<" || piece === "(") depth++;
  }
  return folded;
}

/**
 * @typedef {object} Forms
 * @property {string[]} shorter From the whole name down to its class and method.
 * @property {string} plain All its scopes, with no arguments.
 * @property {string} method
 */

/**
 * @param {string} name
 * @returns {Forms}
 */
function workOutForms(name) {
  const tidy = name.replace(CLUTTER, "");
  const direct = foldBrackets(foldBrackets(tidy, 1).replace(IMPLEMENTATION, "$1"), 0);
  const path = direct.replace(RETURN_TYPE, "").replace(QUALIFIERS, "");
  const isDotted = /^[\w$./*()<>…-]+$/.test(path);
  const parts = path.split(isDotted ? /(?<=[./])/ : /(?<=::)/);
  const isNamed = (/** @type {string} */ part, /** @type {number} */ at) =>
    !ANONYMOUS.test(part) && !(part.startsWith("operator()") && parts[at - 1]?.startsWith("{"));
  const method = Math.max(0, parts.findLastIndex(isNamed));
  const tails = parts.slice(0, Math.max(0, method - 1)).map((scope, at) => {
    return `…${isDotted ? scope.at(-1) : "::"}${parts.slice(at + 1).join("")}`;
  });
  const bare = (/** @type {number} */ from) => parts.slice(from).join("").replace(ARGUMENTS, "");
  const folded = [3, 2, 1].map((depth) => foldBrackets(tidy, depth));
  const shortest = /\{lambda|@/.test(path) ? [] : [bare(Math.max(0, method - 1))];
  return {
    shorter: [name, ...folded, direct, path, ...tails, ...shortest],
    plain: bare(0),
    method: bare(method),
  };
}

/** @type {Map<string, Forms>} */
const knownForms = new Map();

/** @param {string} name */
export const withoutMark = (name) =>
  name.endsWith(INLINED_MARK) ? name.slice(0, -INLINED_MARK.length) : name;

/** @param {string} name */
export function formsOf(name) {
  const forms = knownForms.get(name) ?? workOutForms(withoutMark(name));
  knownForms.set(name, forms);
  return forms;
}

/**
 * The longest form of `name` that fits, or else its class and method.
 * @param {string} name
 * @param {number} room In letters.
 */
export function shortened(name, room) {
  if (name.length <= room) return name;
  const [{ shorter }, mark] = [formsOf(name), name.slice(withoutMark(name).length)];
  return (shorter.find((form) => form.length + mark.length <= room) ?? shorter.at(-1)) + mark;
}

/**
 * The label of a bar, which has only one line: where the class has no room, the method stands alone.
 * @param {number} fn
 * @param {number} room
 */
export function barLabel(fn, room) {
  const name = data.names[fn];
  if (name.length <= room) return name;
  const { shorter, method } = formsOf(name);
  return shorter.find((form) => form.length <= room) ?? method;
}
