// One request: its summary on hover, and its full breakdown beside the provider's numbers.

import { key, parts, prompt, total } from "./bars.js";
import { CUTS } from "./chart.js";
import { button, h, heading, name, tag } from "./dom.js";
import { count, duration, percent, signed, time, tokens } from "./format.js";
import { term, words } from "./language.js";
import { costSum, smallCost, usd } from "./money.js";
import { showsEstimate } from "./sizes.js";

/**
 * @import { Currency, RequestRow, Session } from "./api.js"
 * @import { Bar } from "./chart.js"
 * @import { Child } from "./dom.js"
 */

/** @type {(request: RequestRow) => number | null} */
const providerCount = ({ usage }) => usage && prompt(usage);

/** @type {(part: string, title: Child, ...values: Child[]) => HTMLElement} */
const row = (part, title, ...values) =>
  h("tr", { "data-part": part }, h("th", { scope: "row" }, title), ...values.map((value) => h("td", {}, value)));

/** The parts with their sums. @type {(request: RequestRow) => [string, number | null][]} */
function breakdown(request) {
  const lines = parts(request);
  if (showsEstimate()) lines.splice(-1, 0, ["estimate", total(request.context)]);
  return [...lines, ["provider", providerCount(request)]];
}

/** @type {(part: string) => Child} */
const partTitle = (part) => (part === "estimate" || part === "provider" ? words[part] : key(part));

/** @type {(events: Record<string, number>) => HTMLElement[]} */
const eventTags = (events) =>
  Object.entries(events).map(([event, moved]) => {
    if (CUTS.includes(event)) return tag(`✂\ufe0e ${term(event)} ${signed(-moved)}`, "bad");
    return tag(event === "injection" ? `${term(event)} ${signed(moved)}` : `⇄ ${term(event)}`);
  });

/** @type {(lost: NonNullable<RequestRow["cache_break"]>, currency: Currency) => Child[]} */
const breakTags = (lost, currency) => [
  tag(`${words.cacheBreak}: ${words.causes[lost.cause] ?? lost.cause}`, "warn"),
  tag(`${words.misses[lost.miss]} ${tokens(lost.lost_tokens)}`, "warn"),
  usd(lost) !== null && tag(words.extra(smallCost(lost, currency)), "warn"),
];

/** @type {(bar: Bar, byTurn: boolean) => string} */
export const barTitle = ({ number }, byTurn) => (byTurn ? words.turn : words.request)(String(number));

/** @type {(bar: Bar, byTurn: boolean, currency: Currency) => Child[]} */
export function barSummary(bar, byTurn, currency) {
  const { last, requests } = bar;
  const within = byTurn ? words.requestCount(count(requests.length)) : words.turn(String(last.turn));
  const rows = breakdown(last).map(([part, amount]) => row(part, partTitle(part), tokens(amount)));
  const spent = row("cost", words.cost, smallCost(costSum(requests), currency));
  return [
    h("p", {}, h("b", {}, barTitle(bar, byTurn)), h("span", { class: "aside" }, `${within} · ${time(last.time)}`)),
    h("table", { class: "figures" }, ...rows, spent),
    h("div", { class: "tags" }, ...eventTags(bar.events)),
  ];
}

/**
 * The pinned request, or else the latest.
 * @type {(session: Session, pinned: number | null, pin: (request: number | null) => void) => Child[]}
 */
export function requestPanel({ requests, currency }, pinned, pin) {
  const number = pinned ?? requests.length;
  const [previous, request] = [requests[number - 2], requests[number - 1]];
  const unpin = pinned !== null && button("✕", () => pin(null), { "aria-label": words.unpin, title: words.unpin });
  if (!request) {
    const excuse = pinned === null ? words.noRequests : words.noRequest(String(number));
    return [heading(words.request(pinned === null ? "" : String(number)), unpin), h("p", { class: "empty" }, excuse)];
  }

  /** @type {(sign: string, target: number, title: string) => HTMLElement} */
  const step = (sign, target, title) =>
    button(sign, () => pin(target), { "aria-label": title, title, disabled: !requests[target - 1] });
  const steps = h(
    "div",
    { class: "steps" },
    step("‹", number - 1, words.previous),
    step("›", number + 1, words.next),
    unpin,
  );
  const before = new Map(previous ? breakdown(previous) : []);
  const rows = breakdown(request).map(([part, amount]) => {
    const change = amount === null ? 0 : amount - (before.get(part) ?? amount);
    return row(part, partTitle(part), count(amount), change !== 0 && signed(change));
  });
  const { usage, cache_break: lost } = request;
  const reported = Object.entries(usage ?? {}).map(([type, amount]) =>
    row(type, term(type), count(amount), usage && type !== "output" && amount > 0 && percent(amount, prompt(usage))),
  );
  const where = `${words.turn(String(request.turn))}, ${words.step(String(request.step))}`;
  const facts = [
    [words.cost, smallCost(request, currency)],
    [words.latency, duration(request.latency_ms)],
    [words.firstToken, duration(request.first_token_ms)],
  ];
  return [
    heading(words.request(String(number)), pinned === null ? tag(words.latest) : tag(words.pinned, "accent"), steps),
    h(
      "p",
      { class: "about" },
      h("span", {}, where),
      h("span", {}, time(request.time)),
      h("span", {}, name(request.model)),
    ),
    h("table", { class: "figures" }, h("tbody", {}, ...rows), h("tbody", { class: "usage" }, ...reported)),
    !usage && h("p", { class: "hint" }, words.noUsage),
    h("dl", { class: "facts" }, ...facts.map(([title, value]) => h("div", {}, h("dt", {}, title), h("dd", {}, value)))),
    h("div", { class: "tags" }, ...eventTags(request.events), ...(lost ? breakTags(lost, currency) : [])),
  ];
}
