// Builds elements. Strings only ever become text or attribute values, never markup.

import { count } from "./format.js";
import { words } from "./language.js";

/**
 * @typedef {Node | string | null | undefined | false} Child
 * @typedef {Record<string, string | number | boolean | null | undefined>} Attributes
 */

/** Control characters and changes of direction, which would garble the text around a name. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/** @type {(children: Child[]) => (Node | string)[]} */
const nodes = (children) =>
  children.flatMap((child) => (!child ? [] : typeof child === "string" ? child.replace(UNPRINTABLE, "\ufffd") : child));

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Replaces the children that differ, so that a live update disturbs as little as it can. The keyboard's focus moves
 * to the new element with the same `data-key`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const next = nodes(children).map((child) => (typeof child === "string" ? document.createTextNode(child) : child));
  const focused = document.activeElement;
  const old = [...parent.childNodes];
  if (old.length !== next.length) parent.replaceChildren(...next);
  else old.forEach((node, index) => node.isEqualNode(next[index]) || node.replaceWith(next[index]));
  const key = focused !== document.activeElement && focused?.getAttribute("data-key");
  const heir = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @type {(text: string, action: () => void, attributes?: Attributes) => HTMLButtonElement} */
export function button(text, action, attributes = {}) {
  const element = h("button", { type: "button", "data-key": text, ...attributes }, text);
  element.addEventListener("click", action);
  return element;
}

/**
 * Buttons of which one is pressed.
 * @type {(options: Record<string, string>, chosen: string, choose: (value: string) => void) => HTMLElement}
 */
export const choice = (options, chosen, choose) =>
  h(
    "div",
    { class: "choice", role: "group" },
    ...Object.entries(options).map(([value, text]) =>
      button(text, () => choose(value), { "aria-pressed": String(value === chosen) }),
    ),
  );

/** @type {(hidden: number, action: () => void) => Child} */
export const more = (hidden, action) =>
  hidden > 0 && button(words.more(count(hidden)), action, { class: "more", "data-key": "more" });

/** A name from a log, which may be of any length or direction. @type {(text: string) => HTMLElement} */
export const name = (text) => h("bdi", { class: "name", title: text }, text);

/** @type {(text: string, tone?: string) => HTMLElement} */
export const tag = (text, tone = "") => h("span", { class: `tag ${tone}` }, text);

/** @type {(title: string, ...beside: Child[]) => HTMLElement} */
export const heading = (title, ...beside) => h("header", {}, h("h2", {}, title), ...beside);

/**
 * @typedef {{key: string, descending: boolean}} Order
 * @typedef {{key: string, title: string, class?: string, hint?: string, ascending?: boolean}} Column
 */

/**
 * A table's head, whose titles sort it.
 * @type {(columns: Column[], order: () => Order, sort: (order: Order) => void) => HTMLElement}
 */
export function sortingHead(columns, order, sort) {
  const cells = columns.map(({ key, title, hint, ascending, class: style }) => {
    const direction = order().key === key && (order().descending ? "descending" : "ascending");
    const action = () => sort({ key, descending: order().key === key ? !order().descending : !ascending });
    return h("th", { class: style, scope: "col", "aria-sort": direction, title: hint }, button(title, action));
  });
  return h("thead", {}, h("tr", {}, ...cells));
}

/** @typedef {string | number | null} SortValue */

/** What is unknown comes last either way. @type {(a: SortValue, b: SortValue, descending: boolean) => number} */
export function compare(a, b, descending) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  return (a < b ? -1 : a > b ? 1 : 0) * (descending ? -1 : 1);
}
