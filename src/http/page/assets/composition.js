// What fills the window now.

import { bar, key, parts, total } from "./bars.js";
import { h, heading, name } from "./dom.js";
import { count, percent, tokens } from "./format.js";
import { term, words } from "./language.js";

/**
 * @import { Summary } from "./api.js"
 * @import { Child } from "./dom.js"
 */

/** @type {(summary: Summary) => Child[]} */
export function composition({ context, projected, window, threshold, threshold_source: source }) {
  const used = Math.max(total(context), projected ?? 0);
  const full = Math.max(used, window ?? 0, threshold ?? 0);
  const gauge = h("div", { class: "gauge" }, bar(parts(context, projected), full, "tall"));
  if (threshold !== null && source !== null) {
    const text = `${words.threshold} ${tokens(threshold)} (${term(source)})`;
    const mark = h("div", { class: threshold / full < 0.5 ? "mark early" : "mark" }, h("span", {}, text));
    mark.style.left = `${(100 * threshold) / full}%`;
    gauge.append(mark);
  }
  const share = window === null ? "" : ` · ${words.ofWindow(percent(projected ?? used, window))}`;
  const figures = `${words.estimate} ${tokens(total(context))} · ${words.provider} ${tokens(projected)}${share}`;
  const amounts = parts(context, projected).map(([part, amount]) =>
    h(
      "div",
      { "data-part": part, title: count(amount) },
      h("dt", {}, key(part)),
      h("dd", {}, h("b", {}, tokens(amount)), amount !== null && ` ${percent(amount, used)}`),
    ),
  );
  return [
    heading(words.composition, h("span", { class: "aside" }, figures)),
    gauge,
    h("div", { class: "scale" }, h("span", {}, "0"), h("span", {}, `${words.window} ${tokens(window)}`)),
    h("dl", { class: "parts" }, ...amounts),
  ];
}

/** @type {(summary: Summary) => Child[]} */
export function schemas({ largest_tools: tools }) {
  const rows = tools.map((tool) =>
    h("li", {}, name(tool.name), bar([["tool_schemas", tool.tokens]], tools[0].tokens, "thin"), tokens(tool.tokens)),
  );
  return [heading(words.largestSchemas), h("ol", { class: "ranking" }, ...rows)];
}
