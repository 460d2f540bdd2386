// Builds the page from nodes and text, so that a name is never read as markup.

/**
 * The element that `selector` names, which the page is known to have.
 * @param {string} selector
 * @param {ParentNode} within
 */
export const find = (selector, within = document) =>
  /** @type {HTMLElement} */ (within.querySelector(selector));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Shows a title and its details near a point of the window, or with no lines, nothing.
 * @param {string[]} lines
 */
export function showTooltip(lines = [], x = 0, y = 0) {
  const tooltip = find("#tooltip");
  tooltip.hidden = lines.length === 0;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(...lines.map((line) => make("div", {}, line)));
  tooltip.style.left = "0";
  const { offsetWidth, offsetHeight } = tooltip;
  tooltip.style.left = `${Math.max(4, Math.min(x + 12, innerWidth - offsetWidth - 20))}px`;
  tooltip.style.top = `${y + 18 + offsetHeight < innerHeight ? y + 18 : y - offsetHeight - 18}px`;
}

/**
 * Follows the drags on `element` by the distance from where each began. One that hardly moves is a click.
 * @param {HTMLElement} element
 * @param {(down: PointerEvent) => {move(by: number): void, end(dragged: boolean): void} | undefined} begin
 */
export function onDrag(element, begin) {
  element.addEventListener("pointerdown", (down) => {
    const drag = down.button === 0 ? begin(down) : undefined;
    if (!drag) return;
    const following = new AbortController();
    let dragged = false;
    element.setPointerCapture(down.pointerId);
    /** @param {PointerEvent} event */
    const move = (event) => {
      dragged ||= Math.abs(event.clientX - down.clientX) > 3;
      if (dragged) drag.move(event.clientX - down.clientX);
    };
    element.addEventListener("pointermove", move, { signal: following.signal });
    element.addEventListener("pointerup", () => drag.end(dragged), { signal: following.signal });
    element.addEventListener("lostpointercapture", () => following.abort(), { signal: following.signal });
  });
}
