// Loads a profile with the Firefox Profiler's own code, and prints each function's own and total weight as JSON.
// Usage: node firefox.js PROFILE

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const program = join(import.meta.dirname, "../../../../node_modules/.bin/profiler-cli");
const env = { ...process.env, PROFILER_CLI_SESSION_DIR: join(process.cwd(), "firefox") };
/** @param {string} line */
const run = (line) =>
  execFileSync(process.execPath, [program, ...line.split(" "), "--session", "only"], {
    env,
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });

// `load` gives its daemon half a second to start, which a busy machine can miss. The daemon starts all the same.
async function loadThreads() {
  try {
    run(`load ${process.argv[2]}`);
  } catch (error) {
    if (!String(error).includes("did not become ready")) throw error;
  }
  for (let tries = 1; ; tries++) {
    try {
      return JSON.parse(run("thread list --limit 0 --json")).threads;
    } catch (error) {
      if (tries === 100) throw error;
      await sleep(500);
    }
  }
}

try {
  /** @type {Record<string, number[]>} */
  const weights = {};
  for (const { threadHandle } of await loadThreads()) {
    const listed = run(`thread functions --thread ${threadHandle} --limit 0 --include-idle --json`);
    for (const { name, selfSamples, totalSamples } of JSON.parse(listed).functions) {
      const [own, total] = weights[name] ?? [0, 0];
      weights[name] = [own + selfSamples, total + totalSamples];
    }
  }
  console.log(JSON.stringify(weights));
} finally {
  run("stop");
}
