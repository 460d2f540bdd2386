// Unpacks the data that src/html/data.rs embedded.

/** @typedef {[offset: number, count: number]} Column */
/** @typedef {[gaps: Column, lengths: Column, items: Column]} PackedRow */

/**
 * @typedef {object} PackedTimeline
 * @property {"nanoseconds" | "instructions"} clock
 * @property {[number, number]} extent
 * @property {string[]} labels
 * @property {number} shortest
 * @property {boolean} givesCosts
 * @property {number | null} trigger
 * @property {{thread: number, spans: [string, PackedRow][], calls: PackedRow[]}[]} tracks
 */

/**
 * @typedef {object} Cost
 * @property {string} name
 * @property {[one: string, several: string]} nouns
 * @property {boolean} isTime
 * @property {Column} own
 * @property {Column} leftOut
 * @property {Column[]} folded
 * @property {Column} weights
 * @property {Column[] | null} changes
 */

/**
 * @typedef {object} Totals
 * @property {Column[]} functions
 * @property {Column[]} edges
 * @property {{floor: number, own: Column, inclusive: Column, edges: Column}[]} costs
 */

/**
 * @typedef {object} PackedListing
 * @property {[first: number, end: number]} places
 * @property {string} base
 * @property {Column} offsets
 * @property {string[]} instructions
 * @property {boolean} partial
 */

/**
 * @typedef {object} Code
 * @property {{path: string, holders: Column, text: Record<number, string> | null}[]} files
 * @property {{name: string, holders: Column}[]} inlined
 * @property {Column[]} lines
 * @property {Record<number, PackedListing>} listings
 * @property {Column[]} places
 * @property {Column[]} costs
 * @property {{samples: Column, rows: Column[]}[]} stacks
 */

/**
 * @typedef {object} Data
 * @property {Cost[]} costs
 * @property {number} shown
 * @property {string | null} estimated
 * @property {boolean} countsCalls
 * @property {boolean} knowsInclusive
 * @property {string[]} names
 * @property {number[]} inlined
 * @property {[spelled: string, usual: string][]} familiar
 * @property {string[]} modules
 * @property {Column} moduleOf
 * @property {Column} originOf
 * @property {string[]} threads
 * @property {Column} depths
 * @property {Column} functions
 * @property {Column[]} contexts
 * @property {Column[]} folded
 * @property {number | null} fold
 * @property {Column[] | null} samples
 * @property {boolean} isTrimmed
 * @property {Totals | null} totals
 * @property {PackedTimeline | null} timeline
 * @property {Code} code
 * @property {(string | null)[]} findings
 * @property {{edges: number[], rows: [title: string, texts: string[]][]}[]} charts
 */

async function unpack() {
  const text = atob(document.getElementById("data")?.textContent ?? "");
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

const unpacked = await unpack();
const jsonEnd = unpacked.indexOf(0);

/** @type {Data} */
export const data = JSON.parse(new TextDecoder().decode(unpacked.subarray(0, jsonEnd)));

/** @param {Column} column */
export function numbers([offset, count]) {
  const bytes = unpacked;
  const list = new Float64Array(count);
  for (let index = 0, at = jsonEnd + 1 + offset; index < count; index++) {
    let byte = bytes[at++];
    let number = byte & 127;
    for (let scale = 128; byte > 127; scale *= 128) {
      byte = bytes[at++];
      number += (byte & 127) * scale;
    }
    list[index] = number;
  }
  return list;
}

/** @param {Column} column A list that was stored as its steps. */
export function rising(column) {
  const list = numbers(column);
  for (let index = 1; index < list.length; index++) list[index] += list[index - 1];
  return list;
}

/** @param {Column} column A list of rows, with -1 for none. */
export const optional = (column) => numbers(column).map((row) => row - 1);

/** @param {Column[]} columns A table that is sorted by its first column. */
export const unpackRows = ([first, ...others]) => [rising(first), ...others.map(numbers)];

/**
 * Calls in preorder, so that a node's callees follow it.
 * @typedef {{depth: Int32Array, parent: Int32Array, fn: Int32Array}} Tree
 */

/**
 * @param {ArrayLike<number>} depths
 * @param {ArrayLike<number>} functions
 * @returns {Tree}
 */
export function treeOf(depths, functions) {
  const depth = new Int32Array(depths);
  const parent = new Int32Array(depth.length);
  const open = [-1];
  for (let node = 0; node < depth.length; node++) {
    parent[node] = open[depth[node]];
    open[depth[node] + 1] = node;
  }
  return { depth, parent, fn: new Int32Array(functions) };
}

/** The call paths of all threads. */
export const paths = treeOf(numbers(data.depths), numbers(data.functions));
const moduleOf = new Int32Array(numbers(data.moduleOf));

/** Whether each function is an inlined one. */
export const isInlined = new Uint8Array(data.names.length);
for (const fn of data.inlined) isInlined[fn] = 1;

/** Whether the page compares two captures. */
export const isComparison = data.costs[0].changes !== null;

/** @param {number} fn */
export const moduleName = (fn) => data.modules[moduleOf[fn]];
