// Builds the page from nodes and text, so that a name is never read as markup.

/**
 * The element that `selector` names, which the page is known to have.
 * @param {string} selector
 * @param {ParentNode} within
 */
export const find = (selector, within = document) =>
  /** @type {HTMLElement} */ (within.querySelector(selector));

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
export const findAll = (selector, within = document) =>
  /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);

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

/** @param {string} text */
export const note = (text) => make("p", { className: "faint" }, text);

/**
 * Redraws `part`. If the focus was in it, it goes to the same control, or else to the nearest stop of the Tab key.
 * @param {HTMLElement} part
 * @param {(Node | string)[]} children
 */
export function refill(part, ...children) {
  const focused = part.contains(document.activeElement) && document.activeElement?.closest("[id]");
  part.replaceChildren(...children);
  if (!focused) return;
  const same = document.getElementById(focused.id) ?? part;
  (
    find('[tabindex="0"]', same) ??
    (same.tabIndex >= 0 ? same : find('[tabindex="0"]', part)) ??
    part
  ).focus();
}

/**
 * Makes the `items` in `list` one stop of the Tab key, within which the arrows move.
 * @param {HTMLElement} list
 * @param {string} items A selector.
 * @param {(item: HTMLElement) => void} [arrive]
 */
export function rove(list, items, arrive) {
  const all = () => findAll(items, list);
  makeTabStop(all(), all()[0]);
  list.addEventListener("focusin", ({ target }) => {
    if (target instanceof HTMLElement && target.matches(items)) makeTabStop(all(), target);
  });
  list.addEventListener("keydown", (event) => {
    const shown = all().filter((item) => !item.hidden);
    const at = shown.indexOf(/** @type {HTMLElement} */ (event.target));
    const next =
      shown[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: shown.length - 1 }[event.key] ?? -1];
    if (!next) return;
    event.preventDefault();
    next.focus();
    arrive?.(next);
  });
}

/**
 * @param {Iterable<HTMLElement>} items
 * @param {HTMLElement} stop
 */
export function makeTabStop(items, stop) {
  for (const item of items) item.tabIndex = item === stop ? 0 : -1;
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

for (const type of ["scroll", "focusout", "popstate"]) addEventListener(type, () => showTooltip());
addEventListener("keydown", () => showTooltip(), { capture: true });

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
