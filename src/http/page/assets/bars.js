// The parts of a context, and the small bars that show them.

import { h } from "./dom.js";
import { tokens } from "./format.js";
import { term } from "./language.js";

/** @import { Category, Composition, Usage } from "./api.js" */

/** @type {Category[]} */
export const CATEGORIES = ["system", "tool_schemas", "user", "injected", "assistant", "tool_results"];

/** From this share of its threshold on, a session is near compaction. */
export const NEAR = 0.9;

/** @type {(context: Composition) => number} */
export const total = (context) => CATEGORIES.reduce((sum, category) => sum + context[category], 0);

/** @type {(usage: Usage) => number} */
export const prompt = (usage) => usage.input + usage.cache_read + usage.cache_write;

/**
 * The six categories, and what the provider counts beyond them.
 * @type {(context: Composition, provider: number | null) => [string, number | null][]}
 */
export const parts = (context, provider) => [
  ...CATEGORIES.map((category) => /** @type {[string, number]} */ ([category, context[category]])),
  ["gap", provider === null ? null : provider - total(context)],
];

/** @type {(part: string, text?: string) => HTMLElement} */
export const key = (part, text = term(part)) => h("span", { class: "key" }, h("i", { class: part }), text);

/**
 * A horizontal bar, on a scale where `full` fills it.
 * @type {(amounts: [string, number | null][], full: number, style?: string) => HTMLElement}
 */
export function bar(amounts, full, style = "") {
  const segments = amounts.map(([part, amount]) => {
    if (!amount || amount < 0) return null;
    const segment = h("i", { class: part, title: style !== "thin" && `${term(part)} ${tokens(amount)}` });
    segment.style.width = `${((100 * amount) / full).toFixed(2)}%`;
    return segment;
  });
  return h("div", { class: `bar ${style}`, "aria-hidden": "true" }, ...segments);
}

/** How near to its threshold a session is. @type {(ratio: number) => HTMLElement} */
export const pressure = (ratio) => bar([[ratio >= NEAR ? "hot" : "calm", Math.min(ratio, 1)]], 1, "thin");
