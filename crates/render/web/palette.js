// The theme, the search, and the colour that both give each function.

import { data, isInlined, numbers } from "./data.js";
import { make } from "./dom.js";
import { get, watch } from "./state.js";

/** The hue and the saturation of each sort of bar. */
const TINTS = {
  application: [32, 88],
  library: [205, 62],
  kernel: [350, 66],
  generated: [145, 46],
  match: [280, 85],
  dearer: [4, 85],
  cheaper: [165, 60],
  unchanged: [220, 9],
  region: [255, 60],
  "system-call": [350, 66],
  "off-cpu": [220, 9],
  pause: [55, 55],
  error: [0, 100],
};
/** @typedef {keyof typeof TINTS} Tint */

/** @type {Tint[]} In the order of src/origin.rs. */
const ORIGINS = ["application", "library", "kernel", "generated"];
const originOf = numbers(data.originOf);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
export const isDark = () => (get("theme") ? get("theme") === "dark" : prefersDark.matches);

/**
 * An opaque pixel as ImageData holds it.
 * @param {Tint} tint
 * @param {number} strength From 0, near the background, to 1.
 */
export function pixel(tint, strength, turn = 0) {
  const [hue, saturation] = TINTS[tint];
  const light = isDark() ? 0.34 + 0.36 * strength : 0.93 - 0.27 * strength;
  const chroma = (saturation / (isDark() ? 125 : 100)) * Math.min(light, 1 - light);
  const [red, green, blue] = [0, 8, 4].map((channel) => {
    const sector = (channel + (hue + turn + 360) / 30) % 12;
    return Math.round(255 * (light - chroma * Math.max(-1, Math.min(sector - 3, 9 - sector, 1))));
  });
  return (255 << 24) | (blue << 16) | (green << 8) | red;
}

/** Whether each function's name holds the text searched for. */
export const matches = new Uint8Array(data.names.length);
const pixels = new Int32Array(data.names.length);

/** @param {number} fn */
export function pixelOf(fn) {
  if (pixels[fn] !== 0) return pixels[fn];
  let hash = 7;
  for (const letter of data.names[fn].slice(0, 80))
    hash = Math.imul(hash ^ letter.charCodeAt(0), 16777619) >>> 0;
  const [shade, turn] = [(hash >>> 8) % 16, (hash >>> 16) % 16];
  const strength = 0.5 + shade / 40;
  const searched = matches[fn] ? pixel("match", 0.9) : pixel("unchanged", strength - 0.3);
  const plain = pixel(ORIGINS[originOf[fn]], isInlined[fn] ? strength - 0.45 : strength, turn - 8);
  pixels[fn] = get("search") ? searched : plain;
  return pixels[fn];
}

/** @param {Tint[]} tints */
export function legend(tints) {
  return tints.map((tint) => {
    const key = make("span", { className: "key" }, tint.replace("-", " "));
    key.style.setProperty("--key", `hsl(${TINTS[tint][0]} ${TINTS[tint][1] * 0.9}% 62%)`);
    return key;
  });
}

export const origins = ORIGINS.filter((_, origin) => originOf.includes(origin));

watch(["theme", "search"], () => {
  document.documentElement.dataset.theme = get("theme");
  const wanted = get("search").trim().toLowerCase();
  data.names.forEach((name, fn) => {
    matches[fn] = Number(wanted !== "" && name.toLowerCase().includes(wanted));
  });
  pixels.fill(0);
});
prefersDark.addEventListener("change", () => pixels.fill(0));

/** @param {() => void} repaint Runs whenever the colours change. */
export function onRecolour(repaint) {
  watch(["theme", "search"], repaint);
  prefersDark.addEventListener("change", repaint);
}
