// What fills the window now.

import { bar, key, parts, size, total } from "./bars.js";
import { h, heading, name } from "./dom.js";
import { count, percent, tokens } from "./format.js";
import { term, words } from "./language.js";
import { showsEstimate } from "./sizes.js";

/**
 * @import { Summary } from "./api.js"
 * @import { Child } from "./dom.js"
 */

/** @type {(summary: Summary) => Child[]} */
export function composition(summary) {
  const { context, projected, window, threshold, threshold_source: source } = summary;
  const used = size(summary);
  const full = Math.max(used, window ?? 0, threshold ?? 0);
  const gauge = h("div", { class: "gauge" }, bar(parts(summary), full, "tall"));
  if (threshold !== null && source !== null) {
    const text = `${words.threshold} ${tokens(threshold)} (${term(source)})`;
    const mark = h("div", { class: threshold / full < 0.5 ? "mark early" : "mark" }, h("span", {}, text));
    mark.style.left = `${(100 * threshold) / full}%`;
    gauge.append(mark);
  }
  const inWindow = showsEstimate() ? (projected ?? used) : used;
  const share = window === null ? "" : ` · ${words.ofWindow(percent(inWindow, window))}`;
  const sums = showsEstimate()
    ? `${words.estimate} ${tokens(total(context))} · ${words.provider} ${tokens(projected)}`
    : `${words.measured} ${tokens(used)}`;
  const amounts = parts(summary).map(([part, amount]) =>
    h(
      "div",
      { "data-part": part, title: count(amount) },
      h("dt", {}, key(part)),
      h("dd", {}, h("b", {}, tokens(amount)), amount !== null && ` ${percent(amount, used)}`),
    ),
  );
  return [
    heading(words.composition, h("span", { class: "aside" }, sums + share)),
    gauge,
    h("div", { class: "scale" }, h("span", {}, "0"), h("span", {}, `${words.window} ${tokens(window)}`)),
    h("dl", { class: "parts" }, ...amounts),
  ];
}

/** @type {(summary: Summary) => Child[]} */
export function schemas({ largest_tools: tools }) {
  const sizes = tools.map((tool) => (showsEstimate() ? tool.tokens : tool.measured));
  const largest = Math.max(...sizes);
  const rows = tools.map((tool, index) =>
    h("li", {}, name(tool.name), bar([["tool_schemas", sizes[index]]], largest, "thin"), tokens(sizes[index])),
  );
  return [heading(words.largestSchemas), h("ol", { class: "ranking" }, ...rows)];
}
