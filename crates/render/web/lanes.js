// Selects a thread or a span in the lanes that src/html/lanes.rs drew.

import { find, onDrag, rove } from "./dom.js";
import { get, getRange, set, watch, withNewBars } from "./state.js";

/** @param {HTMLElement} section */
export function enableLanes(section) {
  const length = Number(section.dataset.length);
  const [overlay, marker] = [find(".overlay", section), find(".span", section)];
  /** @param {number[] | undefined} span */
  const mark = (span) => {
    marker.hidden = !span;
    if (span)
      Object.assign(marker.style, {
        left: `${(span[0] / length) * 100}%`,
        right: `${100 - (span[1] / length) * 100}%`,
      });
  };
  /** @param {number[]} times */
  const within = (times) =>
    times.map((time) => Math.round(Math.max(0, Math.min(length, time)))).sort((a, b) => a - b);
  /** @type {(span: number[], gesture?: string) => void} */
  const select = (span, gesture) => set(withNewBars({ span: span[0] < span[1] ? span : "" }), gesture);

  onDrag(find(".rows", section), (down) => {
    if (!(down.target instanceof SVGElement)) return undefined;
    const { left, width } = overlay.getBoundingClientRect();
    /** @type {number[]} */
    let span = [];
    return {
      move(by) {
        span = within([0, by].map((offset) => ((down.clientX + offset - left) / width) * length));
        mark(span);
      },
      end: (dragged) => (dragged || down.pointerType !== "touch") && select(span),
    };
  });
  section.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -length / 20, ArrowRight: length / 20 }[event.key];
    if (!step) return;
    event.preventDefault();
    const span = getRange("span");
    select(
      within(span ? [span[0] + (event.shiftKey ? 0 : step), span[1] + step] : [0, length / 10]),
      "moving the span",
    );
  });
  find(".legend", section).append("Drag to select a span");
  watch(["span"], () => mark(getRange("span")));

  rove(section, "button");
  for (const button of section.querySelectorAll("button")) {
    const thread = button.dataset.thread ?? "";
    button.addEventListener("click", () =>
      set(withNewBars({ thread: get("thread") === thread ? "" : thread })),
    );
    watch(["thread"], () => {
      button.ariaPressed = String(get("thread") === thread);
    });
  }
}
