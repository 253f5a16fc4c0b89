// The parts of a context, and the small bars that show them.

import { h } from "./dom.js";
import { tokens } from "./format.js";
import { term } from "./language.js";
import { shown, showsEstimate } from "./sizes.js";

/** @import { Category, Composition, Sizes, Usage } from "./api.js" */

/** @type {Category[]} */
export const CATEGORIES = ["system", "tool_schemas", "user", "injected", "assistant", "tool_results"];

/** From this share of its threshold on, a session is near compaction. */
export const NEAR = 0.9;

/** @type {(context: Composition) => number} */
export const total = (context) => CATEGORIES.reduce((sum, category) => sum + context[category], 0);

/** @type {(usage: Usage) => number} */
export const prompt = (usage) => usage.input + usage.cache_read + usage.cache_write;

/** The whole context, with what no category explains. @type {(of: Sizes, estimated?: boolean) => number} */
export function size(of, estimated) {
  const { context, gap } = shown(of, estimated);
  return total(context) + Math.max(gap ?? 0, 0);
}

/**
 * The six categories, and what the provider counts beyond them. Measured tokens seldom leave any, so 0 is left out.
 * @type {(of: Sizes) => [string, number | null][]}
 */
export function parts(of) {
  const { context, gap } = shown(of);
  /** @type {[string, number | null][]} */
  const categories = CATEGORIES.map((category) => [category, context[category]]);
  if (showsEstimate()) return [...categories, ["gap", gap]];
  return gap ? [...categories, ["unexplained", gap]] : categories;
}

/** @type {(part: string, text?: string) => HTMLElement} */
export const key = (part, text = term(part)) => h("span", { class: "key" }, h("i", { class: part }), text);

/** The keys of the parts that every context has. @type {() => HTMLElement[]} */
export const legendKeys = () => [...CATEGORIES, ...(showsEstimate() ? ["gap"] : [])].map((part) => key(part));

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
