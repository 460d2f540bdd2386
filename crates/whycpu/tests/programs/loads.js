// Loads whose stacks are known by construction. Each mode prints "ready" once it is under way.
// Usage: node loads.js MODE [MILLISECONDS]
import { writeSync } from "node:fs";
import { runInThisContext } from "node:vm";
import { isMainThread, Worker } from "node:worker_threads";

function leaf(seed, rounds) {
  let value = seed;
  for (let n = 0; n < rounds; n++) value = (((value & 0xffff) + n) * 31) ^ (value >> 7); // the hot line
  return value;
}

function parse(seed) {
  return leaf(seed, 3000) + 1; // parse's call
}

function render(seed) {
  return leaf(seed, 1000) + 2;
}

// Three quarters of the time are under `parse`, and one under `render`.
function split(seed) {
  return render(parse(seed));
}

class Order {
  constructor(id) {
    this.id = id;
    this.lines = Array.from({ length: 4 }, (_, index) => ({ index, price: (id * 7919) % 97 }));
  }

  get total() {
    return this.lines.reduce((sum, line) => sum + line.price, 0);
  }
}

function fib(n) {
  return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

function* orders(count) {
  for (let id = 0; id < count; id++) yield new Order(id);
}

function refuse(...reasons) {
  throw reasons;
}

const shapes = [(x) => x + 1, (x, y = 2) => x * y, Math.abs, Math.max.bind(null, 3), () => 5];

// Short calls of every kind, so that many samples fall in prologues, epilogues and builtins.
function mixed(seed) {
  const sorted = [...orders(60)].sort((a, b) => a.total - b.total);
  const byName = new Map(JSON.parse(JSON.stringify(sorted)).map((order) => [`order ${order.id}`, order]));
  let sum = fib(16);
  for (let n = 0; n < 2000; n++) sum += shapes[n % shapes.length](n, 1, 2, 3);
  for (const name of byName.keys()) sum += name.replace(/\d+/g, (digits) => digits.length).length;
  try {
    refuse(...sorted);
  } catch (reasons) {
    sum += reasons.length;
  }
  return (seed + sum) & 0xffff;
}

// Compiles ever new functions, among which `outerN` only calls `innerN`, and has the collector move and free them.
function churn(round) {
  const source = `(() => {
    function inner${round}(x) { for (let n = 0; n < 200; n++) x = (x * 31 + n) & 0xffff; return x; }
    return function outer${round}(x) { for (let n = 0; n < 100; n++) x = inner${round}(x); return x; };
  })()`;
  const outer = runInThisContext(source, { filename: `/made/${round}.js` });
  for (const end = performance.now() + 40; performance.now() < end; ) outer(split(round));
  globalThis.gc();
  return round + 1;
}

// (func (export "count") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
const binary = Buffer.from("AGFzbQEAAAABBQFgAX8AAwIBAAcJAQVjb3VudAAAChABDgADQCAAQQFrIgANAAsL", "base64");

function assemble() {
  const { count } = new WebAssembly.Instance(new WebAssembly.Module(binary)).exports;
  while (process.cpuUsage().user < 7e5) count(1e6);
}

const text = "lorem ipsum dolor sit amet ".repeat(200);

function validate(seed) {
  return seed + Number(/(\w+\s?){1,3}@example/i.test(text)); // the match
}

function spell(site) {
  return [site.getFunctionName() ?? `(anonymous) loads.js:${site.getEnclosingLineNumber()}`, site.getLineNumber()];
}

const settings = { depth: 2 };

// Its optimized code counts on the settings, and is discarded when they change.
function trusting(act) {
  const first = act(1);
  return first + fib(settings.depth);
}

// Prints V8's own account of a deep stack, and sleeps in it.
function stuck() {
  const größe = (depth) => (depth > 0 ? [depth - 1].map(größe) : new Sleeper());
  class Sleeper {
    constructor() {
      Error.stackTraceLimit = Infinity;
      Error.prepareStackTrace = (_, sites) => sites.filter((it) => it.getFileName() === import.meta.url).map(spell);
      this.nap(JSON.stringify(new Error().stack));
    }

    nap(stack) {
      writeSync(1, `ready\n${stack}\n`);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    }
  }
  for (let n = 0; n < 100000; n++) trusting(shapes[n % shapes.length]);
  trusting(() => {
    settings.depth = 3;
    größe(600);
  });
}

function repeat(step, milliseconds) {
  let value = 1;
  for (const end = performance.now() + milliseconds; performance.now() < end; ) {
    value = step(value);
    for (let n = 0; step === split && n < 50; n++) value = split(value);
  }
  return value;
}

function serve(step) {
  repeat(step, 200);
  writeSync(1, "ready\n");
  repeat(step, Number(process.argv[3] ?? Infinity));
}

function detour(isTaken) {
  return isTaken ? serve(mixed) : 0;
}

function reach(isTaken) {
  return detour(isTaken) + 1;
}

// Serves from a path that optimized code lacks, and so under frames that the deoptimizer has built.
function deoptimize() {
  for (let n = 200000; n >= 0; n--) reach(n === 0);
}

function work() {
  serve(validate);
}

// Prints the microseconds that a fixed amount of work takes.
function timed() {
  const start = performance.now();
  for (let n = 0; n < 3000; n++) mixed(n);
  console.log(Math.round(1000 * (performance.now() - start)));
}

const modes = {
  split: () => serve(split),
  mixed: deoptimize,
  churn: () => serve(churn),
  worker: () => new Worker(new URL(import.meta.url)),
  assemble,
  stuck,
  timed,
};
(isMainThread ? modes[process.argv[2]] : work)();
