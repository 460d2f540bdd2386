// Runs SQL on a trace with Perfetto's own engine, the WebAssembly build that its UI uses.
// Usage: node perfetto.js ENGINE_FOLDER TRACE QUERY...    Each query gives one value, printed on its own line.

import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { runInNewContext } from "node:vm";

const [folder, trace, ...queries] = process.argv.slice(2);
const [APPEND_TRACE, FINALIZE_TRACE, QUERY] = [1, 2, 3];

/**
 * @param {number} number
 * @returns {number[]}
 */
const varint = (number) =>
  number < 128 ? [number] : [(number % 128) + 128, ...varint(Math.floor(number / 128))];

/**
 * A protocol buffer's field that has a length.
 * @param {number} tag
 * @param {Buffer} bytes
 */
const field = (tag, bytes) =>
  Buffer.concat([Buffer.from([...varint(tag * 8 + 2), ...varint(bytes.length)]), bytes]);

/** @type {Buffer[]} */
const replies = [];
const port = {
  postMessage: (/** @type {Uint8Array} */ bytes) => replies.push(Buffer.from(bytes)),
  onmessage: console.log,
};
const worker = {
  ...{ console, crypto, performance, setTimeout, TextDecoder, TypeError, Uint8Array, URL, WebAssembly },
  self: { location: { href: "file:///engine_bundle.js" }, onmessage: console.log },
  WorkerGlobalScope: {},
  XMLHttpRequest: class {
    response = Buffer.alloc(0);
    /** @type {(method: string, url: string) => void} */
    open = (_, url) => {
      this.response = readFileSync(join(folder, basename(url)));
    };
    send() {}
  },
};
runInNewContext(readFileSync(join(folder, "engine_bundle.js"), "utf8"), worker);
worker.self.onmessage({ data: port });

/**
 * @param {number} method
 * @param {Buffer} argument
 */
function call(method, argument = Buffer.alloc(0)) {
  port.onmessage({ data: field(1, Buffer.concat([Buffer.from([2 * 8, method]), argument])) });
  return Buffer.concat(replies.splice(0)).toString();
}

// The engine starts in the background, and this process runs out of work once it is ready.
process.once("beforeExit", () => {
  call(APPEND_TRACE, field(101, readFileSync(trace)));
  call(FINALIZE_TRACE);
  for (const query of queries) {
    const reply = call(
      QUERY,
      field(103, field(1, Buffer.from(`select char(171) || (${query}) || char(187) as v`))),
    );
    const [, value] = /«(.*)»/s.exec(reply) ?? [];
    if (value === undefined) throw new Error(reply);
    console.log(value);
  }
});
