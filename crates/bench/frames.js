// Opens a page in Chromium, and prints the milliseconds until it is ready and those of a typical frame.
// Usage: node frames.js PAGE

import { resolve } from "node:path";
import { chromium } from "playwright-core";

/** @param {number[]} values */
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage({ viewport: { width: 1600, height: 1000 } });
const ready = [];
for (let round = 0; round < 5; round++) {
  await page.goto("about:blank");
  await page.goto(`file://${resolve(process.argv[2])}`);
  ready.push(Number(await (await page.waitForSelector("body[data-ready]")).getAttribute("data-ready")));
}

// Zooms the first graph in and out. Reading a pixel back makes the canvas finish its drawing.
const frames = await page.evaluate(async () => {
  const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("canvas"));
  const times = [];
  for (const key of "wwwwwwwwwwssssssssss".repeat(2)) {
    let started = 0;
    requestAnimationFrame(() => {
      started = performance.now();
    });
    canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
    await new Promise(requestAnimationFrame);
    canvas.getContext("2d")?.getImageData(0, 0, 1, 1);
    times.push(performance.now() - started);
  }
  return times.sort((a, b) => a - b);
});
console.log(median(ready), median(frames), frames.at(-2));
await browser.close();
