// Does ordinary jobs in the pages that tests/cli/html.rs wrote into the current folder.
// Usage: node page.js chromium|firefox

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";
import {
  back,
  boxOf,
  colours,
  isFirefox,
  isShown,
  listed,
  nextFrame,
  onPage,
  open,
  page,
  point,
  press,
  search,
  table,
  text,
} from "./browser.js";

const [FLAME, TIMELINE] = ["#flame canvas", "#timeline canvas"];
const heading = () => text("#detail h2");
const focused = () => page.evaluate(() => document.activeElement?.getAttribute("title"));
/** @type {(part: number, row: number) => Promise<number[]>} */
const colour = async (part, row) =>
  (await colours(FLAME, row)).find((_, x, all) => x >= all.length * part) ?? [];

/** @type {(from: number, to: number) => Promise<void>} */
async function dragSpan(from, to) {
  const { x, y, width } = await boxOf(".lane svg");
  await page.mouse.move(Math.round(x + width * from), Math.round(y + 5));
  await page.mouse.down();
  await page.mouse.move(Math.round(x + width * to), Math.round(y + 5));
  await page.mouse.up();
}

// Firefox's driver cannot switch scripts off.
if (!isFirefox) {
  test("without scripts, the answer and the tables read", async () => {
    await page.setJavaScriptEnabled(false);
    await open(`file://${resolve("counted.html")}`, false);
    assert.match(await text("h1"), /^demo ran 1,000 instructions/);
    assert((await table("#evidence")).includes("500 50.0% 500 70 demo scan"));
    await page.setJavaScriptEnabled(true);
  });
}

onPage("one control switches the cost of the graph, the tables and the code", "costs.html", async () => {
  const instructions = ["work 600 95.2% 600 3 demo", "main 30 4.8% 630 0 demo"];
  assert.deepEqual(await table(), [...instructions, "retry [inlined] 20 3.2% 520 demo"]);
  assert.deepEqual((await point(FLAME, 0.4, 2)).slice(0, 2), ["retry [inlined]", "520 instructions, 82.5%"]);
  await page.select("#cost", "syscalls");
  assert.equal((await table())[2], "retry [inlined] 0 0.0% 7 demo");
  assert.deepEqual((await point(FLAME, 0.3, 3)).slice(0, 2), ["work", "7 system calls, 77.8%"]);
  await page.click("#functions [title=main]");
  assert.deepEqual(await table("#code"), ["/nowhere/demo.c", "7 77.8% 1", "2 22.2% 3", "7 77.8% 4"]);
  assert.equal(await text("#code .dearest .place"), "4");
  assert.equal(await text("#evidence h2 .scope"), "in instructions");
});

onPage("the table sorts, and shows callers, callees and code", "counted.html", async () => {
  assert.equal((await table())[0], "scan 500 50.0% 500 70 demo");
  await page.click("#sort-inclusive");
  assert.equal((await table())[0], "main 50 5.0% 800 0 demo");
  await page.click("#functions [title=scan]");
  assert.deepEqual(await table("#callers"), ["parse 400 80.0% 40", "work 100 20.0% 30"]);
  assert.match(await text("#code"), /no source text.*--keep-source/);
  await page.click("#code-inlined");
  assert.deepEqual(await table("#code"), ["peek 100 100 100 20.0%"]);
  await page.click("#code-instructions");
  assert.match((await table("#code"))[0], /^400 80.0% 0x\w+ demo.c:7 nop$/);
  await page.click("#callers [title=parse]");
  assert.deepEqual(await table("#callees"), ["scan 400 66.7% 40", "parse recursive 5"]);
  await page.select("#thread", "1");
  assert.deepEqual(await table(), ["work 100 50.0% 200 0 demo", "scan 100 50.0% 100 30 demo"]);
  assert.match(await text("#detail"), /^parse is not in this selection.\s+work/);
  await page.click("#functions [title=scan]");
  assert.match(await text("#code .scope"), /not of the selection/);
  assert.match(await text("#evidence .scope"), /not of the selection/);
});

onPage(
  "the flame graph zooms, turns over and searches, and the URL keeps the view",
  "counted.html",
  async () => {
    assert.equal((await point(FLAME, 0.9, 1))[0], "work");
    assert.deepEqual((await point(FLAME, 0.5, 2)).slice(0, 2), ["parse", "600 instructions, 60.0%"]);
    await page.mouse.down();
    await page.mouse.up();
    assert.equal((await point(FLAME, 0.99, 2))[0], "parse");
    await press("Escape", "b");
    assert.deepEqual((await point(FLAME, 0.45, 2)).slice(0, 2), ["work", "100 instructions, 10.0%"]);
    const plain = await colour(0.3, 1);
    await page.keyboard.type("t/SCAN");
    assert.equal(await text("#selected"), "50.0% in or below matches, of 1,000 instructions");
    assert.notDeepEqual(await colour(0.3, 1), plain);
    await page.waitForFunction(() => location.hash.includes("SCAN"));
    await open(await page.evaluate(() => location.href));
    assert.deepEqual(await listed(), ["scan"]);
    assert.equal((await point(FLAME, 0.3, 1))[0], "scan");
    assert.equal(
      await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
      "rgb(15, 17, 21)",
    );
  },
);

onPage("Back undoes a step, and typing is one step", "counted.html", async () => {
  await page.click("#functions [title=parse]");
  await page.select("#thread", "0");
  await page.type("#search", "memc");
  assert.match(await heading(), /^memcpy/);
  await back();
  assert.deepEqual([await text("#selected"), await heading()], ["800 instructions", "parse demo"]);
  await back();
  assert.equal(await text("#selected"), "1,000 instructions");
  await back();
  assert.match(await heading(), /^scan/);
});

onPage("a link keeps the graph's scroll position and its selected bar", "counted.html", async () => {
  await page.$eval("#flame .bars", (box) => box.setAttribute("style", "height: 38px"));
  await press("g", "ArrowDown", "ArrowDown", "ArrowDown");
  await page.waitForFunction(() => location.hash.includes("bar=2_0") && location.hash.includes("scroll=19"));
  await press("w");
  await back();
  assert.equal(await page.$eval("#flame .bars", (box) => box.scrollTop), 19);
  await open(await page.evaluate(() => location.href));
  await press("g", "ArrowRight");
  assert.match(await heading(), /^memcpy/);
});

onPage("a few keys lead to a caller and on", "counted.html", async () => {
  await press("c", "ArrowDown", "Enter");
  assert.deepEqual([await heading(), await focused()], ["work demo", "scan"]);
  await press("f", "ArrowUp");
  assert.equal(await heading(), "memcpy libc.so.6");
  await press("Tab");
  assert.equal(await focused(), "main");
  await press("g", "ArrowDown", "ArrowDown", "ArrowRight");
  assert.deepEqual([await heading(), await isShown("#tooltip")], ["work demo", true]);
  await press("Escape");
  assert.equal(await isShown("#tooltip"), false);
  await page.select("#thread", "1");
  await page.focus("#thread");
  await press("Escape");
  assert.equal(await text("#selected"), "1,000 instructions");
});

onPage("a file, a module and an inlined function can be searched for", "counted.html", async () => {
  for (const [typed, found] of [
    ["demo.c", "scan"],
    ["demo.c:7", "scan"],
    ["libc", "memcpy"],
    ["peek [inlined]", "scan"],
  ]) {
    await search(typed);
    assert.deepEqual(await listed(), [found], typed);
  }
  assert.match((await table())[0], /inlines peek/);
  await search("nothing");
  assert.deepEqual([await isShown("#detail"), await isShown("#code")], [false, false]);
});

for (const width of [400, 800, 1280]) {
  onPage(
    `at ${width} px, names keep their class and method, and can be searched for as shown`,
    "names.html",
    async () => {
      const [whole, shown] = [
        await listed(),
        await page.$$eval("#functions .fitted", (all) => all.map((it) => it.textContent ?? "")),
      ];
      const kept = [/string::compare/, /DiscountTable.*::lookup/, /HashMap.*::entry/, /Lexer.*::next/];
      const typed = ["std::string::compare", "DiscountTable::lookup", "HashMap::entry", "Iterator>::next"];
      for (const [row, expected] of kept.entries()) {
        assert.match(shown[row], expected);
        for (const name of [shown[row], typed[row]]) {
          await search(name);
          assert.deepEqual(await listed(), [whole[row]], name);
        }
        assert.match((await heading()).slice(0, 70), expected);
      }
    },
    width,
  );
}

for (const file of ["names.html", "traced.html", "sampled.html", "counters.html", "diff.html"]) {
  onPage(
    `on a phone, nothing is cut or overprinted in ${file}`,
    file,
    async () => {
      const faults = await page.evaluate(() => {
        const boxes = (/** @type {string} */ selector, /** @type {ParentNode} */ within = document) =>
          [...within.querySelectorAll(selector)]
            .map((it) => it.getBoundingClientRect())
            .filter((box) => box.width > 0);
        const cut = boxes("section, td.number, td.name").filter((box) => box.right > innerWidth);
        const labels = [...document.querySelectorAll(".axis")].map((axis) => boxes("span", axis));
        return [...cut, ...labels.flatMap((all) => all.filter((box, at) => box.left < all[at - 1]?.right))]
          .length;
      });
      assert.equal(faults, 0);
    },
    400,
  );
}

onPage("a long function opens at its dearest line, and has all its callees", "long.html", async () => {
  const isInView = await page.$eval("#code .dearest", (row) => {
    const [line, box] = [row, row.closest(".scroll") ?? row].map((it) => it.getBoundingClientRect());
    return box.top < line.top && line.bottom < box.bottom && box.height < 500;
  });
  assert(isInView);
  assert.match(await text("#code .dearest"), /step\(700\)/);
  assert.equal(await text("#callees .more"), "and 141 more callees");
  await press("e", "End", "Enter", "End", "Enter");
  assert.equal((await table("#callees")).length, 241);
});

onPage("a script's calling lines follow the span, and a finding is a link", "script.html", async () => {
  await page.click("#functions [title=encode]");
  assert.deepEqual((await table("#code")).slice(-2), ["1,500 75.0% 4 head()", "500 25.0% 5 tail()"]);
  await dragSpan(0.8, 0.9);
  assert.match(await text("#code .dearest"), /100.0%\s+5\s+tail/);
  await page.click("#lead .show");
  assert.deepEqual([await heading(), await text("#selected")], ["spin demo", "1,000 samples"]);
  assert.deepEqual(await page.$$eval("#lead p a", (all) => all.map((it) => it.textContent)), [
    "101",
    "spin",
    "Show",
  ]);
});

onPage("a page with too many paths has the figures of the terminal", "large.html", async () => {
  /** @type {{functions: {name: string, calls: number, costs: Record<string, {self: number, inclusive: number}>}[], edges: {callee: number, calls: number}[]}} */
  const { functions, edges } = JSON.parse(readFileSync("large.json", "utf8"));
  assert.match(await text("#flame"), /smallest call paths are left out/);
  for (const cost of ["instructions", "cost7"]) {
    await page.select("#cost", cost);
    const rows = (await table()).map((row) => row.replaceAll(",", "").split(" "));
    assert.equal(rows.length, 100);
    for (const [name, own, , inclusive, calls] of rows.slice(0, cost === "instructions" ? 100 : 10)) {
      const known = functions.find((it) => it.name === name);
      assert.deepEqual([own, inclusive, calls].map(Number), [
        known?.costs[cost].self,
        known?.costs[cost].inclusive,
        known?.calls,
      ]);
    }
  }
  const chosen = (await heading()).split(" ")[0];
  const callers = edges.filter(({ callee }) => functions[callee].name === chosen);
  assert.equal(await text("#callers th"), `Callers ${callers.length.toLocaleString("en")}`);
  await page.click("#sort-self");
  assert.match((await table())[0], /< [\d,]+/);
});

onPage(
  "a mistyped URL shows the whole",
  "counted.html#thread=9&function=-3&zoom=x_y&span=5_1&sort=toString&bar=9_x&scroll=y",
  async () => {
    assert.equal((await table())[0], "scan 500 50.0% 500 70 demo");
  },
);

onPage("a page with no samples says why, and what to do", "empty.html", async () => {
  assert.match(await text("main"), /no samples, since .* --for/);
});

onPage(
  "the lanes tell their values, and a span or a thread in them filters the rest",
  "sampled.html",
  async () => {
    assert.deepEqual(await point(".lane:has(.throttled) svg", 0.15), [
      "Throttled",
      "50.0% of the time",
      "200 ms to 300 ms",
    ]);
    assert.deepEqual(await point(".lane svg", 0.9), ["All threads", "200.0% of a CPU", "1.300 s to 1.400 s"]);
    assert.equal(await text("#selected"), "3,000 samples");
    await dragSpan(0.6, 0.9);
    assert.deepEqual((await listed()).sort(), ["late", "main", "spin", "work"]);
    await page.click('.lane [data-thread="1"]');
    assert.deepEqual((await listed()).sort(), ["spin", "work"]);
    await page.click("#span");
    assert.equal(await text("#selected"), "1,500 samples");
  },
);

onPage("the timeline zooms from the whole run to one call", "traced.html", async () => {
  const whole = await table();
  await press("g", ...Array(5).fill("ArrowDown"), "Enter");
  assert.deepEqual((await point(TIMELINE, 0.5, 5)).slice(0, 2), ["leaf", "100 ns"]);
  await page.click("#use-span");
  assert.equal((await table())[0], "leaf 100 ns 90.9% 100 ns 1 demo");
  // A span over everything must give what Rust worked out, pauses left out.
  await open(`file://${resolve("traced.html")}#span=0_999999999`);
  assert.deepEqual(await table(), whole);
});

onPage(
  "a slow call is a link to the timeline, and a search shows it however short",
  "slow.html",
  async () => {
    await search("rare");
    const isMatch = (/** @type {number[]} */ [red, green, blue]) => blue > green + 60 && red > green + 30;
    assert.equal((await colours(TIMELINE, 3)).filter(isMatch).length, 2);
    assert.equal(await text("[data-times] a"), "5.000000 s");
    await page.click("tr:has([data-times]) .name");
    assert.deepEqual((await point(TIMELINE, 0.5, 2)).slice(0, 2), ["handle", "90.0 µs"]);
    assert.match(await heading(), /^handle/);
  },
);

for (const theme of ["light", "dark"]) {
  onPage(
    `in the ${theme} theme, the largest change has the strongest colour`,
    `diff.html#theme=${theme}`,
    async () => {
      assert.deepEqual((await point(FLAME, 0.1, 3)).slice(0, 3), [
        "scan",
        "4,000 → 8,000 instructions",
        "+4,000 (+100.0%)",
      ]);
      const [culprit, slight, shrank] = [await colour(0.1, 3), await colour(0.75, 2), await colour(0.95, 1)];
      const redness = (/** @type {number[]} */ [red, green]) => red - green;
      assert(
        redness(culprit) > 5 * redness(slight) && redness(slight) > 0 && redness(shrank) < 0,
        `${culprit} ${slight} ${shrank}`,
      );
    },
  );
}

onPage("a changed function is a link to its bar", "diff.html", async () => {
  await page.click("#evidence a[title=work]");
  await nextFrame();
  assert.equal((await point(FLAME, 0.6, 1))[0], "work");
  await back();
  assert.equal((await point(FLAME, 0.6, 1))[0], "main");
});

onPage("a comparison has each cost", "diff-costs.html", async () => {
  await page.select("#cost", "syscalls");
  assert.equal((await point(FLAME, 0.5, 2))[1], "9 → 23 system calls");
});

onPage("markup in a name stays text", "markup.html", async () => {
  const name = "</script><img src=x>\"'&amp;<!--";
  for (const part of ["h1", "header", "#functions", "#detail h2", "#evidence"]) {
    assert((await text(part)).includes(name), part);
  }
  assert((await text("#code")).includes(name));
  assert.equal((await point(FLAME, 0.5, 1))[0], name);
  assert.equal(await page.$("img"), null);
});

const SWITCHES = ".charts figure:last-child";

onPage("counters are charts and heat maps", "counters.html", async () => {
  assert.equal(await text(`${SWITCHES} figcaption`), "context-switches 233/s overall, up to 400/s");
  assert.deepEqual(await table("table.heat"), ["0 0.50 500 ms/s 233/s", "1 1.00 1.00 s/s 0/s"]);
  assert.deepEqual(await point(`section:has(.heat) + section ${SWITCHES} svg`, 0.5), [
    "CPU 0",
    "200/s",
    "1.00 s to 2.00 s",
  ]);
});

onPage("a short last interval is drawn short", "uneven.html", async () => {
  assert.deepEqual(await point(`${SWITCHES} svg`, 0.9), ["context-switches", "200/s", "1.00 s to 2.00 s"]);
  assert.equal(
    await page.$eval(`${SWITCHES} path`, (path) => path.getAttribute("d")),
    "M0 100V75H487.8V50H975.6V0H1000V100Z",
  );
  await page.$eval(`${SWITCHES} svg`, (chart) => chart.focus());
  await press("ArrowRight");
  assert.match(await text("#tooltip"), /400\/s/);
});

onPage("a peak is not averaged away", "spike.html", async () => {
  assert.match(await text(`${SWITCHES} figcaption`), /up to 900\/s/);
});

// These test the captures more than the browser, so one browser will do.
for (const file of readdirSync(".").filter((file) => file.startsWith("real-") && !isFirefox)) {
  onPage(`a real capture opens: ${file}`, file, async () => {
    assert.match(await text("h1"), /demo|spin|rich|python|sleep/);
    assert.equal(await isShown(FLAME), !file.includes("stat"));
    assert.equal(await isShown(TIMELINE), /trace|decode/.test(file));
  });
}
