// Tells the time and the value under the pointer in the charts that src/html/chart.rs drew.

import { data } from "./data.js";
import { findAll, showTooltip } from "./dom.js";
import { spanText } from "./format.js";

/** @param {HTMLElement} chart */
function enableChart(chart) {
  const { edges, rows } = data.charts[Number(chart.dataset.chart)];
  const [start, length] = [edges[0], edges[edges.length - 1] - edges[0]];
  let [step, row] = [-1, 0];
  /** @type {(x: number, y: number) => void} */
  const tell = (x, y) => showTooltip([rows[row][0], rows[row][1][step], spanText(edges.slice(step))], x, y);
  /** @type {(index: number, count: number) => number} */
  const within = (index, count) => Math.max(0, Math.min(count - 1, index));
  /** @param {PointerEvent} event */
  const point = ({ clientX, clientY }) => {
    const { left, top, width, height } = chart.getBoundingClientRect();
    const time = start + ((clientX - left) / width) * length;
    step = within(
      edges.findLastIndex((edge) => edge <= time),
      edges.length - 1,
    );
    row = within(Math.floor(((clientY - top) / height) * rows.length), rows.length);
    tell(clientX, clientY);
  };
  chart.ariaLabel = `${rows[0][0]} over time`;
  chart.addEventListener("pointermove", point);
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || showTooltip());
  // In the lanes, the arrows move the span.
  if (chart.closest("#lanes")) return;
  chart.tabIndex = 0;
  chart.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!move) return;
    event.preventDefault();
    [step, row] = [within(step + move[0], edges.length - 1), within(row + move[1], rows.length)];
    const { left, top, width, height } = chart.getBoundingClientRect();
    tell(left + ((edges[step] - start) / length) * width, top + ((row + 0.5) / rows.length) * height);
  });
}

export const enableCharts = () => findAll("[data-chart]").forEach(enableChart);
