// Adds up a function's costs by line, instruction, call and inlined function, from what src/html/code.rs embedded.

import { costs, eachSelectedSample, selectedThread } from "./costs.js";
import { data, numbers, optional, rising } from "./data.js";
import { shownIndex } from "./format.js";
import { getRange } from "./state.js";

/** @typedef {{own: number, withInlined: number, inclusive: number, isInlined: boolean}} Sum */
/** @typedef {NonNullable<ReturnType<typeof listingOf>>} Listing */

const [instructionOf, lineOf, calleeOf] = data.code.places.slice(0, 3).map(optional);
const callsAt = numbers(data.code.places[3]);
const [inlinedAt, inlinedOf] = [data.code.lines[0], data.code.lines[3]].map(optional);
const [fileOf, numberOf] = data.code.lines.slice(1, 3).map(numbers);

/**
 * What the selected samples spent at the places from `first` to `end`, which are those of one function.
 * @param {number[]} places
 */
function sampledAt([first, end]) {
  const spent = new Float64Array(end);
  for (const stacks of data.code.stacks) {
    const [stackOf, [parent, ownPlace, callingPlace]] = [numbers(stacks.samples), stacks.rows.map(optional)];
    const isHere = (/** @type {number} */ place) => place >= first && place < end;
    // Under recursion, a sample belongs to the innermost call.
    const innermost = callingPlace;
    parent.forEach((caller, stack) => {
      if (!isHere(innermost[stack])) innermost[stack] = innermost[caller] ?? -1;
    });
    eachSelectedSample((sample, weight) => {
      const stack = stackOf[sample];
      const place = isHere(ownPlace[stack]) ? ownPlace[stack] : innermost[stack];
      if (place >= 0) spent[place] += weight;
    });
  }
  return spent;
}

/** @param {number} line Such as `file.c:12`. */
const positionText = (line) =>
  line < 0 ? "" : `${data.code.files[fileOf[line]].path.split("/").at(-1)}:${numberOf[line]}`;

/**
 * Charges a place to the `key` of its line and of each line where that was inlined, once to each.
 * @param {Map<number, Sum>} sums
 * @param {(line: number) => number} key Below 0 for none.
 * @param {number} place
 * @param {number} cost
 */
function rollUp(sums, key, place, cost) {
  const [own, charged] = [calleeOf[place] < 0 ? cost : 0, new Set([-1])];
  for (let line = lineOf[place]; line >= 0; line = inlinedAt[line]) {
    if (charged.has(key(line))) continue;
    charged.add(key(line));
    const sum = sums.get(key(line)) ?? { own: 0, withInlined: 0, inclusive: 0, isInlined: true };
    sums.set(key(line), sum);
    sum.own += line === lineOf[place] ? own : 0;
    sum.withInlined += own;
    sum.inclusive += cost;
    sum.isInlined &&= inlinedAt[line] >= 0;
  }
}

/** A file and a line's number are one key. */
const LINES_A_FILE = 2 ** 32;

/** @param {number} fn Nothing if its code is not in the page. */
export function listingOf(fn) {
  const packed = data.code.listings[fn];
  if (!packed) return undefined;
  const isNarrowed = (selectedThread() >= 0 && data.threads.length > 1) || getRange("span") !== undefined;
  const isSampled = isNarrowed && data.code.stacks.length > 0;
  const spent = isSampled ? sampledAt(packed.places) : numbers(data.code.costs[shownIndex()]);
  const instructions = Array.from(rising(packed.offsets), (offset, row) => {
    const address = `0x${(BigInt(packed.base) + BigInt(offset)).toString(16)}`;
    return { address, text: packed.instructions[row], position: "", own: 0, inclusive: 0 };
  });
  /** @type {Map<number, Sum>[]} */
  const [lines, inlined] = [new Map(), new Map()];
  const calls = [];
  let sum = 0;
  for (let place = packed.places[0]; place < packed.places[1]; place++) {
    const [cost, callee, position] = [spent[place], calleeOf[place], positionText(lineOf[place])];
    const instruction = instructions[instructionOf[place]];
    if (instruction) {
      instruction.position ||= position;
      instruction.own += callee < 0 ? cost : 0;
      instruction.inclusive += cost;
    }
    if (callee >= 0 && cost + callsAt[place] > 0) {
      calls.push({ callee, cost, calls: callsAt[place], position: position || (instruction?.address ?? "") });
    }
    if (cost === 0) continue;
    sum += cost;
    rollUp(lines, (line) => fileOf[line] * LINES_A_FILE + numberOf[line], place, cost);
    rollUp(inlined, (line) => inlinedOf[line], place, cost);
  }
  const follows = isSampled || !isNarrowed;
  return {
    follows,
    // A trace knows the times of calls by their place, but not a function's own time.
    whole: Math.max(sum, follows ? costs.byFunction.inclusive[fn] : 0),
    lines: Array.from(lines, ([key, sum]) => ({
      file: Math.floor(key / LINES_A_FILE),
      number: key % LINES_A_FILE,
      ...sum,
    })),
    inlined: Array.from(inlined, ([row, sum]) => ({ name: data.code.inlined[row].name, ...sum })),
    calls,
    instructions: instructions.some(({ own }) => own > 0) || !data.timeline?.givesCosts ? instructions : [],
    isPartial: packed.partial,
  };
}
