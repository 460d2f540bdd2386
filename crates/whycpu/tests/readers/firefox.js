// Loads a profile with the Firefox Profiler's own code, and prints each function's own and total weight as JSON.
// Usage: node firefox.js PROFILE

import { execFileSync } from "node:child_process";
import { join } from "node:path";

const program = join(import.meta.dirname, "../../../../node_modules/.bin/profiler-cli");
const env = { ...process.env, PROFILER_CLI_SESSION_DIR: join(process.cwd(), "firefox") };
/** @param {string[]} words */
const run = (...words) =>
  execFileSync(process.execPath, [program, ...words], { env, encoding: "utf8", maxBuffer: 1 << 28 });

run("load", process.argv[2]);
try {
  /** @type {Record<string, number[]>} */
  const weights = {};
  for (const { threadHandle } of JSON.parse(run("thread", "list", "--limit", "0", "--json")).threads) {
    const { functions } = JSON.parse(
      run("thread", "functions", "--thread", threadHandle, "--limit", "0", "--include-idle", "--json"),
    );
    for (const { name, selfSamples, totalSamples } of functions) {
      const [own, total] = weights[name] ?? [0, 0];
      weights[name] = [own + selfSamples, total + totalSamples];
    }
  }
  console.log(JSON.stringify(weights));
} finally {
  run("stop");
}
