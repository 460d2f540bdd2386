// Selects a thread or a span in the lanes that src/html/lanes.rs drew.

import { find, onDrag } from "./dom.js";
import { get, getRange, set, watch } from "./state.js";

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
  /** @param {number[]} span */
  const select = (span) => set({ span: span[0] < span[1] ? span : "", zoom: "" });

  onDrag(overlay, (down) => {
    const { left, width } = overlay.getBoundingClientRect();
    /** @type {number[]} */
    let span = [];
    return {
      move(by) {
        span = within([0, by].map((offset) => ((down.clientX + offset - left) / width) * length));
        mark(span);
      },
      end: () => select(span),
    };
  });
  section.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -length / 20, ArrowRight: length / 20 }[event.key];
    if (!step) return;
    event.preventDefault();
    const span = getRange("span");
    select(within(span ? [span[0] + (event.shiftKey ? 0 : step), span[1] + step] : [0, length / 10]));
  });
  find(".legend", section).append("Drag to select a span");
  watch(["span"], () => mark(getRange("span")));

  for (const button of section.querySelectorAll("button")) {
    const thread = button.dataset.thread ?? "";
    button.addEventListener("click", () => set({ thread: get("thread") === thread ? "" : thread, zoom: "" }));
    watch(["thread"], () => {
      button.ariaPressed = String(get("thread") === thread);
    });
  }
}
