// Uses the pages that tests/cli/html.rs wrote into the current folder, in Chromium, as a person would.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

/** @import { Page } from "playwright-core" */

const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
after(() => browser.close());
const ROW = 19;

/**
 * Any error, dialog or request beyond the page itself fails the test.
 * @param {string} title
 * @param {string} file
 * @param {(page: Page) => Promise<void>} use
 */
function onPage(title, file, use, javaScriptEnabled = true) {
  test(title, async () => {
    const page = await browser.newPage({
      viewport: { width: 1400, height: 1600 },
      javaScriptEnabled,
      offline: true,
    });
    page.setDefaultTimeout(120_000);
    /** @type {string[]} */
    const troubles = [];
    page.on("pageerror", (error) => troubles.push(error.stack ?? error.message));
    page.on("console", (message) => message.type() === "error" && troubles.push(message.text()));
    page.on("request", (request) => request.isNavigationRequest() || troubles.push(request.url()));
    const failed = new Promise((_, reject) => page.on("pageerror", reject));
    await page.goto(`file://${resolve(file)}`);
    if (javaScriptEnabled) await Promise.race([ready(page), failed]);
    await use(page);
    assert.deepEqual(troubles, []);
    await page.close();
  });
}

/** @param {Page} page */
const ready = (page) => page.waitForSelector("body[data-ready]");

/**
 * @param {Page} page
 * @param {string} within
 */
const table = (page, within = "#functions") =>
  page.$$eval(`${within} tbody tr`, (rows) =>
    rows.map((row) => [...row.children].map((cell) => cell.textContent?.trim()).join(" ")),
  );

/**
 * Points at a graph, and gives the tooltip.
 * @param {Page} page
 * @param {string} graph
 * @param {number} part Of its width.
 * @param {number} row
 */
async function point(page, graph, part, row) {
  await page.evaluate(() => new Promise(requestAnimationFrame));
  const box = await page.locator(`${graph} canvas`).boundingBox();
  assert(box);
  await page.mouse.move(box.x + box.width * part, box.y + (row + 0.5) * ROW);
  return (await page.isVisible("#tooltip")) ? (await page.innerText("#tooltip")).split("\n") : [];
}

/**
 * The red, green and blue that the flame graph has painted at the top of a row.
 * @param {Page} page
 * @param {number} part
 * @param {number} row
 */
const colour = (page, part, row) =>
  page.evaluate(
    async ([part, y]) => {
      await new Promise(requestAnimationFrame);
      const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("#flame canvas"));
      return [...(canvas.getContext("2d")?.getImageData(canvas.width * part, y, 1, 1).data ?? [])];
    },
    [part, row * ROW + 2],
  );

onPage(
  "without scripts, the answer and the tables read",
  "counted.html",
  async (page) => {
    assert.match(await page.innerText("h1"), /^demo ran 1,000 instructions/);
    assert((await table(page, "#evidence")).includes("500 50.0% 500 70 demo scan"));
  },
  false,
);

onPage("inlined functions are marked, and one control switches the cost", "costs.html", async (page) => {
  const instructions = ["work 600 95.2% 600 3 demo", "main 30 4.8% 630 0 demo"];
  assert.deepEqual(await table(page), [...instructions, "retry [inlined] 20 3.2% 520  demo"]);
  assert.deepEqual((await point(page, "#flame", 0.4, 2)).slice(0, 2), [
    "retry [inlined]",
    "520 instructions, 82.5%",
  ]);
  await page.selectOption("#cost", "syscalls");
  assert.equal((await table(page))[2], "retry [inlined] 0 0.0% 7  demo");
  assert.deepEqual((await point(page, "#flame", 0.3, 3)).slice(0, 2), ["work", "7 system calls, 77.8%"]);
});

onPage("the table sorts, and shows callers, callees and code", "counted.html", async (page) => {
  assert.equal((await table(page))[0], "scan 500 50.0% 500 70 demo");
  await page.click("#sort-inclusive");
  assert.equal((await table(page))[0], "main 50 5.0% 800 0 demo");
  await page.click("#functions button[title=scan]");
  assert.deepEqual(await table(page, ".callers"), ["parse 400 80.0% 40", "work 100 20.0% 30"]);
  const code = (await table(page, ".code")).join("\n");
  assert.match(code, /100 100 20.0% peek/);
  assert.match(code, /400 80.0% 0x\w+ demo.c:7 nop/);
  await page.click(".callers button[title=parse]");
  assert.deepEqual(await table(page, ".callees"), ["scan 400 66.7% 40", "parse recursive  5"]);
  await page.selectOption("#thread", { label: "worker 101" });
  assert.deepEqual(await table(page), ["work 100 50.0% 200 0 demo", "scan 100 50.0% 100 30 demo"]);
});

onPage(
  "the flame graph zooms, turns over and searches, and the URL keeps the view",
  "counted.html",
  async (page) => {
    assert.deepEqual((await point(page, "#flame", 0.5, 2)).slice(0, 2), ["parse", "600 instructions, 60.0%"]);
    assert.equal((await point(page, "#flame", 0.9, 1))[0], "work");
    await point(page, "#flame", 0.5, 2);
    await page.mouse.down();
    await page.mouse.up();
    assert.equal((await point(page, "#flame", 0.99, 2))[0], "parse");
    await page.keyboard.press("Escape");
    await page.keyboard.press("b");
    assert.deepEqual((await point(page, "#flame", 0.45, 2)).slice(0, 2), ["work", "100 instructions, 10.0%"]);
    const plain = await colour(page, 0.3, 1);
    await page.keyboard.type("t/SCAN");
    assert.equal(await page.innerText("#selected"), "50.0% in or below matches, of 1,000 instructions");
    assert.notDeepEqual(await colour(page, 0.3, 1), plain);
    await page.waitForFunction(() => location.hash.includes("SCAN"));
    await page.reload();
    await ready(page);
    assert.equal((await table(page)).length, 1);
    assert.equal((await point(page, "#flame", 0.3, 1))[0], "scan");
    assert.equal(
      await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
      "rgb(15, 17, 21)",
    );
  },
);

onPage("the keyboard walks the flame graph and the table", "counted.html", async (page) => {
  await page.focus("#flame canvas");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowRight"]) await page.keyboard.press(key);
  assert.match(await page.innerText("#detail h2"), /^work/);
  await page.focus("#functions button[title=scan]");
  await page.keyboard.press("ArrowDown");
  assert.match(await page.innerText("#detail h2"), /^parse/);
});

onPage("a mistyped URL shows the whole", "counted.html", async (page) => {
  await page.goto(`${page.url()}#thread=9&function=-3&zoom=x_y&span=5_1&sort=toString`);
  await page.reload();
  await ready(page);
  assert.equal((await table(page))[0], "scan 500 50.0% 500 70 demo");
});

onPage("a span or a thread in the lanes filters the rest", "sampled.html", async (page) => {
  assert.equal(await page.locator(".lane path.throttled").count(), 1);
  assert.equal(await page.innerText("#selected"), "3,000 samples");
  const box = await page.locator(".overlay").boundingBox();
  assert(box);
  await page.mouse.move(box.x + box.width * 0.6, box.y + 5);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * 0.9, box.y + 5);
  await page.mouse.up();
  const names = async () => (await table(page)).map((row) => row.split(" ")[0]).sort();
  assert.deepEqual(await names(), ["late", "main", "spin", "work"]);
  await page.click(".lane button:has-text('worker')");
  assert.deepEqual(await names(), ["spin", "work"]);
  await page.click("#span");
  assert.equal(await page.innerText("#selected"), "1,500 samples");
});

onPage("the timeline zooms from the whole run to one call", "traced.html", async (page) => {
  const whole = await table(page);
  await page.focus("#timeline canvas");
  for (let row = 0; row < 5; row++) await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  assert.deepEqual((await point(page, "#timeline", 0.5, 5)).slice(0, 2), ["leaf", "100 ns"]);
  await page.click("#use-span");
  assert.equal((await table(page))[0], "leaf 100 ns 90.9% 100 ns 1 demo");
  // A span over everything must give what Rust worked out, pauses left out.
  await page.goto(`${page.url().split("#")[0]}#span=0_999999999`);
  await page.waitForSelector("#span:has-text('1.00 s')");
  assert.deepEqual(await table(page), whole);
});

onPage("a comparison is red where it grew and green where it shrank", "diff.html", async (page) => {
  assert.match(await page.innerText("h1"), /^Instructions rose/);
  assert.deepEqual((await point(page, "#flame", 0.1, 3)).slice(0, 3), [
    "scan",
    "400 → 800 instructions",
    "+400 (+100.0%)",
  ]);
  const [grew, shrank] = [await colour(page, 0.1, 3), await colour(page, 0.95, 1)];
  assert(grew[0] > grew[1] && shrank[0] < shrank[1], `${grew} and ${shrank}`);
});

onPage("markup in a name stays text", "markup.html", async (page) => {
  const name = "</script><img src=x>\"'&amp;<!--";
  for (const part of ["h1", "header", "#functions", "#detail h2", ".code", "#evidence"]) {
    assert((await page.innerText(part)).includes(name), part);
  }
  assert.equal((await point(page, "#flame", 0.5, 1))[0], name);
  assert.equal(await page.locator("img").count(), 0);
});

onPage("counters are charts and heat maps", "counters.html", async (page) => {
  assert.equal(
    await page.innerText(".charts figure:last-child figcaption >> nth=0"),
    "context-switches 233/s overall, up to 400/s",
  );
  assert.deepEqual(await table(page, "table.heat"), ["0 0.50 500 ms/s 233/s", "1 1.00 1.00 s/s 0/s"]);
  const cells = await page.$$eval("figure:last-child svg.heat path", (cells) =>
    cells.map((cell) => `${cell.getAttribute("opacity")} ${cell.textContent}`),
  );
  assert.deepEqual(cells, ["0.25 CPU 0: 100/s", "0.50 CPU 0: 200/s", "1.00 CPU 0: 400/s"]);
});

for (const file of readdirSync(".").filter((file) => file.startsWith("real-"))) {
  onPage(`a real capture opens: ${file}`, file, async (page) => {
    assert.match(await page.innerText("h1"), /demo|spin|rich|python|sleep/);
    assert.equal(await page.isVisible("#flame canvas"), !file.includes("stat"));
    assert.equal(await page.isVisible("#timeline canvas"), /trace|decode/.test(file));
  });
}
