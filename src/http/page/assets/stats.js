// A session's title, headline figures, todos and graph.

import { NEAR, bar, key, prompt, size, total } from "./bars.js";
import { h, heading, name, tag } from "./dom.js";
import { age, count, knownSum, percent, shortId, tokens } from "./format.js";
import { term, words } from "./language.js";
import { cost, costSum, money, usd } from "./money.js";
import { sessionUrl } from "./route.js";
import { showsEstimate } from "./sizes.js";

/**
 * @import { Cost, Currency, Session } from "./api.js"
 * @import { Child } from "./dom.js"
 */

/** @type {(title: string, value: string, detail?: Child, alarming?: boolean) => HTMLElement} */
export const tile = (title, value, detail = null, alarming = false) =>
  h(
    "dl",
    { class: "tile" },
    h("dt", {}, title),
    h("dd", { class: alarming ? "value alarm" : "value" }, value),
    detail && h("dd", { class: "detail" }, detail),
  );

/** @type {(id: string) => HTMLElement} */
const sessionLink = (id) => h("a", { href: sessionUrl(id), class: "id", "data-key": id }, name(shortId(id)));

/** @type {(session: Session) => Child[]} */
export function title({ label, summary, live, parent }) {
  const kinship = summary.kind === "subagent" ? words.subagentOf : words.forkOf;
  return [
    h("h1", {}, name(summary.project)),
    live && tag(summary.turn_open ? words.working : words.live, "good"),
    summary.incomplete && tag(words.incompleteHint, "bad"),
    h(
      "p",
      { class: "about" },
      h("span", { class: "id" }, name(label)),
      summary.model && h("span", { title: summary.provider }, name(summary.model)),
      parent && h("span", {}, `${kinship} `, sessionLink(parent)),
      h("span", {}, age(summary.last_activity)),
    ),
  ];
}

/**
 * What a cost's `≈` and `+` stand for. It is empty if the cost has neither.
 * @type {(of: Cost & {uncosted_tokens: number}, currency: Currency) => string}
 */
export function costRemark({ cost_usd: known, list_cost_usd: list, uncosted_tokens: uncosted }, currency) {
  const remarks = [];
  if (list !== null) remarks.push(known === null ? words.atListPrice : words.partAtListPrice(money(list, currency)));
  if (uncosted > 0) remarks.push(words.unpriced(tokens(uncosted)));
  return remarks.join(" · ");
}

/** @type {(session: Session) => HTMLElement[]} */
export function tiles({ summary, currency }) {
  const { usage, pressure_ratio: ratio, requests_until_compaction: left, cache_breaks_by_route: groups } = summary;
  const outlook = left ? words.requestsLeft(count(left)) : ratio !== null && words.ofThreshold(percent(ratio, 1));
  const work = `${words.turns(count(summary.turns))} · ${words.toolCalls(count(summary.tool_calls))}`;
  const cuts = `${words.compactions(count(summary.compactions))} · ${words.prunes(count(summary.prunes))}`;
  const lost = costSum(groups);
  const breakCount = words.cacheBreaks(count(knownSum(groups.map((group) => group.count)) ?? 0));
  const breaks = usd(lost) === null ? breakCount : `${breakCount} · ${cost(lost, currency)}`;
  const spent = [usage, summary.summary_usage, summary.preparation_usage].map((part) => prompt(part) + part.output);
  const billed = costRemark(summary, currency) || words.billed(tokens(knownSum(spent)));
  return [
    showsEstimate()
      ? tile(words.providerContext, tokens(summary.projected), words.estimated(tokens(total(summary.context))))
      : tile(words.context, tokens(size(summary)), words.measuredTokens),
    tile(words.headroom, tokens(summary.headroom), outlook, (ratio ?? 0) >= NEAR),
    tile(words.requests, count(summary.requests), work),
    tile(words.reclaimed, tokens(summary.reclaimed_tokens), cuts),
    tile(words.cached, percent(usage.cache_read, prompt(usage)), breaks),
    tile(words.cost, cost(summary, currency), billed),
  ];
}

/** @type {(counts: Record<string, number>) => HTMLElement[]} */
function progress(counts) {
  const statuses = Object.entries(counts).reverse();
  const keys = statuses.map(([status, amount]) => amount > 0 && key(status, `${term(status)} ${count(amount)}`));
  return [bar(statuses, knownSum(Object.values(counts)) ?? 0), h("div", { class: "legend" }, ...keys)];
}

/** The cards that only some sessions have. @type {(session: Session) => Child[]} */
export function extras({ summary: { todos, graph }, subagents, forks }) {
  const omitted = Object.entries(graph?.omitted ?? {}).filter(([, amount]) => amount > 0);
  const omissions = omitted.map(([kind, amount]) => `${term(kind)} ${count(amount)}`).join(" · ");
  /** @type {(id: string, ...children: Child[]) => HTMLElement} */
  const card = (id, ...children) => h("section", { class: "card", id }, ...children);
  /** @type {(id: "subagents" | "forks", labels: string[]) => Child} */
  const links = (id, labels) =>
    labels.length > 0 && card(id, heading(words[id]), h("div", { class: "links" }, ...labels.map(sessionLink)));
  return [
    todos && card("todos", heading(words.todos), ...progress(todos)),
    graph &&
      card(
        "graph",
        heading(
          words.graph,
          h("span", { class: "aside" }, `${term(graph.status)} · ${words.revision(count(graph.revision))}`),
          graph.pending_wake && tag(words.pendingWake),
        ),
        ...progress(graph.work),
        omissions && h("p", { class: "hint" }, `${words.omitted}: ${omissions}`),
      ),
    links("subagents", subagents),
    links("forks", forks),
  ];
}
