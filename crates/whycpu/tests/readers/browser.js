// Opens pages in the browser that the first argument names, and acts on them as a person would.

import assert from "node:assert/strict";
import { resolve } from "node:path";
import { after, test } from "node:test";
import puppeteer from "puppeteer-core";

/** @import { KeyInput } from "puppeteer-core" */

export const isFirefox = process.argv[2] === "firefox";
const PATIENCE_MS = 300_000;
/** The height of a graph's row. */
export const ROW = 19;

const browser = await puppeteer.launch({
  ...(isFirefox
    ? { browser: "firefox", executablePath: "/usr/bin/firefox-esr" }
    : { executablePath: "/usr/bin/chromium", args: ["--no-sandbox"] }),
  timeout: PATIENCE_MS,
  protocolTimeout: PATIENCE_MS,
});
after(() => browser.close());

/** The tab that all tests use, one after the other. */
export const page = await browser.newPage();
page.setDefaultTimeout(PATIENCE_MS);
/** @type {string[]} */
const troubles = [];
page.on("pageerror", (error) => troubles.push(String(error)));
page.on("console", (message) => message.type() === "error" && troubles.push(message.text()));
page.on("request", (request) => /^(file|about|data):/.test(request.url()) || troubles.push(request.url()));

export const nextFrame = () => page.evaluate(() => new Promise(requestAnimationFrame));

/** @param {string} url */
export async function open(url, hasScripts = true) {
  await page.goto("about:blank");
  await page.goto(url);
  while (hasScripts && troubles.length === 0 && !(await page.$("body[data-ready]"))) await nextFrame();
  assert.deepEqual(troubles.splice(0), []);
}

/**
 * Any error, or a request beyond the page itself, fails the test.
 * @param {string} title
 * @param {string} file
 * @param {() => Promise<void>} use
 */
export function onPage(title, file, use, width = 1280) {
  test(title, async () => {
    await page.setViewport({ width, height: 1600 });
    await open(`file://${resolve(file)}`);
    await use();
    assert.deepEqual(troubles.splice(0), []);
  });
}

/** @param {string} selector */
export const text = (selector) =>
  // biome-ignore lint/performance/useDomNodeTextContent: the tests read what a person sees
  page.$eval(selector, (element) => /** @type {HTMLElement} */ (element).innerText);

/** @param {string} selector */
export const isShown = (selector) =>
  page.$$eval(selector, (all) => all.some((element) => element.checkVisibility()));

/** @param {string} within Each row as its cells that are not empty. */
export const table = (within = "#functions") =>
  page.$$eval(`${within} tbody tr`, (rows) =>
    rows.map((row) => [...row.children].flatMap((cell) => cell.textContent?.trim() || []).join(" ")),
  );

/** The whole names in the table of functions. */
export const listed = () =>
  page.$$eval("#functions .fitted", (all) => all.map((it) => it.getAttribute("title")));

/** @param {KeyInput[]} keys */
export async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** @param {string} typed */
export async function search(typed) {
  await page.$eval(
    "#search",
    (input, typed) => {
      Object.assign(input, { value: typed }).dispatchEvent(new Event("input"));
    },
    typed,
  );
}

/** @param {string} selector */
export const boxOf = (selector) =>
  page.$eval(selector, (element) => {
    element.scrollIntoView({ block: "nearest" });
    const { x, y, width, height } = element.getBoundingClientRect();
    return { x, y, width, height };
  });

/**
 * Points at a chart, or at a row of a graph, and gives the tooltip.
 * @param {string} selector
 * @param {number} part Of its width.
 */
export async function point(selector, part, row = 0) {
  const box = await boxOf(selector);
  await nextFrame();
  // Firefox reports no move to where the pointer already is.
  await page.mouse.move(0, 0);
  await page.mouse.move(Math.round(box.x + box.width * part), Math.round(box.y + (row + 0.5) * ROW));
  await nextFrame();
  return (await isShown("#tooltip")) ? (await text("#tooltip")).split("\n") : [];
}

/**
 * The red, green and blue of each pixel near the top of a graph's row.
 * @param {string} selector
 * @param {number} row
 */
export async function colours(selector, row) {
  await nextFrame();
  return page.$eval(
    selector,
    (element, y) => {
      const canvas = /** @type {HTMLCanvasElement} */ (element);
      const bytes = [...(canvas.getContext("2d")?.getImageData(0, y, canvas.width, 1).data ?? [])];
      return Array.from({ length: canvas.width }, (_, x) => bytes.slice(4 * x, 4 * x + 3));
    },
    row * ROW + 2,
  );
}

/** Goes back one step, and waits until the page has followed. */
export const back = () =>
  page.evaluate(
    () =>
      new Promise((done) => {
        addEventListener("popstate", () => done(undefined), { once: true });
        history.back();
      }),
  );
