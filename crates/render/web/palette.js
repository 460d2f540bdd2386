// The colour that the theme and the search give each bar.

import { data, isInlined, numbers } from "./data.js";
import { make } from "./dom.js";
import { isSearching, matches } from "./search.js";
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

/** @param {number[]} channels Red, green and blue, as the opaque pixel that ImageData holds. */
const packed = ([red, green, blue]) => (255 << 24) | (blue << 16) | (green << 8) | red;

/**
 * @param {Tint} tint
 * @param {number} strength From 0, near the background, to 1.
 */
export function pixel(tint, strength, turn = 0) {
  const [hue, saturation] = TINTS[tint];
  const light = isDark() ? 0.34 + 0.36 * strength : 0.93 - 0.27 * strength;
  const chroma = (saturation / (isDark() ? 125 : 100)) * Math.min(light, 1 - light);
  const channels = [0, 8, 4].map((channel) => {
    const sector = (channel + (hue + turn + 360) / 30) % 12;
    return Math.round(255 * (light - chroma * Math.max(-1, Math.min(sector - 3, 9 - sector, 1))));
  });
  return packed(channels);
}

/**
 * The colour of a change. It starts at that of no change, and gains in both themes as the change does.
 * @param {"dearer" | "cheaper"} direction
 * @param {number} strength From 0 to 1.
 */
export function changePixel(direction, strength) {
  const plain = isDark() ? [58, 63, 74] : [224, 226, 231];
  const full = direction === "dearer" ? [246, 76, 76] : [0, 200, 140];
  return packed(plain.map((channel, at) => channel + (full[at] - channel) * strength));
}

/** @param {number} pixel */
const channelsOf = (pixel) => [0, 8, 16].map((shift) => (pixel >> shift) & 255);
/** @param {number} pixel */
export const cssColour = (pixel) => `rgb(${channelsOf(pixel)})`;

/** @param {number} pixel Black or white, whichever reads better on it: at least 4.5 to 1. */
export function inkOn(pixel) {
  const [red, green, blue] = channelsOf(pixel).map((channel) => ((channel / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 ? "#000" : "#fff";
}

const pixels = new Int32Array(data.names.length);

/** @param {number} fn */
export function pixelOf(fn) {
  if (pixels[fn] !== 0) return pixels[fn];
  let hash = 7;
  for (const letter of data.names[fn].slice(0, 80))
    hash = Math.imul(hash ^ letter.charCodeAt(0), 16777619) >>> 0;
  const [shade, turn] = [(hash >>> 8) % 16, (hash >>> 16) % 16];
  const strength = 0.5 + shade / 40;
  const searched = matches.has(fn) ? pixel("match", 0.9) : pixel("unchanged", strength - 0.3);
  const plain = pixel(ORIGINS[originOf[fn]], isInlined[fn] ? strength - 0.45 : strength, turn - 8);
  pixels[fn] = isSearching() ? searched : plain;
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
  pixels.fill(0);
});
prefersDark.addEventListener("change", () => pixels.fill(0));

/** @param {() => void} repaint Runs whenever the colours change. */
export function onRecolour(repaint) {
  watch(["theme", "search"], repaint);
  prefersDark.addEventListener("change", repaint);
}
