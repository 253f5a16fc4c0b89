// The list of sessions.

import { getListing, poll } from "./api.js";
import { NEAR, bar, legendKeys, parts, pressure, size, total } from "./bars.js";
import { choice, compare, fill, h, more, name, sortingHead, tag } from "./dom.js";
import { UNKNOWN, age, count, knownSum, percent, shortId, time, tokens } from "./format.js";
import { term, words } from "./language.js";
import { cost, costSum, usd } from "./money.js";
import { currentRoute, sessionUrl, setQuery } from "./route.js";
import { showsEstimate } from "./sizes.js";
import { costRemark, tile } from "./stats.js";
import { asTree } from "./tree.js";

/**
 * @import { Currency, Listing, Row } from "./api.js"
 * @import { Column, Order, SortValue } from "./dom.js"
 */

const PAGE_ROWS = 100;
const MAX_INDENT = 4;

/** @type {(row: Row) => boolean} */
const isNear = (row) => (row.pressure_ratio ?? 0) >= NEAR;

/** @type {(Column & {value: (row: Row) => SortValue})[]} */
const COLUMNS = [
  { key: "session", title: words.session, ascending: true, value: (row) => shortId(row.session) },
  { key: "project", title: words.project, ascending: true, value: (row) => row.project.toLowerCase() },
  { key: "model", title: words.model, class: "wide", ascending: true, value: (row) => row.model },
  { key: "active", title: words.active, value: (row) => row.last_activity },
  { key: "requests", title: words.requests, class: "number wide", value: (row) => row.requests },
  { key: "context", title: words.context, class: "stretch", value: (row) => size(row) },
  { key: "measured", title: words.measured, class: "number", hint: words.measuredHint, value: (row) => size(row) },
  { key: "estimate", title: words.estimate, class: "number", hint: words.estimateHint, value: (r) => total(r.context) },
  { key: "provider", title: words.provider, class: "number", hint: words.providerHint, value: (row) => row.projected },
  {
    key: "headroom",
    title: words.headroom,
    class: "number",
    hint: words.headroomHint,
    ascending: true,
    value: (row) => row.headroom,
  },
  { key: "cost", title: words.cost, class: "number", hint: words.costHint, value: usd },
];

/** The columns for the tokens that are on show. */
function shownColumns() {
  const hidden = showsEstimate() ? ["measured"] : ["estimate", "provider"];
  return COLUMNS.filter((column) => !hidden.includes(column.key));
}

/** @returns {Order} */
function order() {
  const sort = currentRoute().query.get("sort") ?? "-active";
  return { key: sort.replace(/^-/, ""), descending: sort.startsWith("-") };
}

/** @type {(row: Row, depth: number, live: boolean, currency: Currency) => HTMLElement} */
function tableRow(row, depth, live, currency) {
  const ratio = row.pressure_ratio;
  const link = h("a", { href: sessionUrl(row.label), "data-key": row.label }, name(shortId(row.session)));
  const who = h(
    "div",
    { class: "who" },
    depth > 0 && h("span", { class: "branch" }, "↳"),
    h("i", { class: live ? "dot on" : "dot", title: live && words.live }),
    link,
    row.kind !== "root" && depth === 0 && tag(term(row.kind)),
    row.incomplete && tag(words.incomplete, "bad"),
  );
  who.style.paddingInlineStart = `${Math.min(Math.max(depth - 1, 0), MAX_INDENT)}em`;
  const headroom = h(
    "div",
    { class: live && isNear(row) && "alarm", title: ratio !== null && words.ofThreshold(percent(ratio, 1)) },
    tokens(row.headroom),
    ratio !== null && pressure(ratio),
  );
  /** @type {Record<string, HTMLElement | string>} */
  const cells = {
    session: who,
    project: name(row.project),
    model: name(row.model ?? UNKNOWN),
    active: h("span", { title: time(row.last_activity) }, age(row.last_activity)),
    requests: count(row.requests),
    context: bar(parts(row), size(row)),
    measured: tokens(size(row)),
    estimate: tokens(total(row.context)),
    provider: tokens(row.projected),
    headroom,
    cost: cost(row, currency),
  };
  /** @type {(column: Column) => HTMLElement} */
  const cell = (column) =>
    h("td", { class: column.class, "data-column": column.key, "data-title": column.title }, cells[column.key]);
  return h("tr", { "data-depth": depth }, ...shownColumns().map(cell));
}

/** @type {(rows: Row[], live: Row[], currency: Currency) => HTMLElement[]} */
function totals(rows, live, currency) {
  const near = live.filter(isNear).length;
  const spent = { ...costSum(rows), uncosted_tokens: knownSum(rows.map((row) => row.uncosted_tokens)) ?? 0 };
  return [
    tile(words.sessions, count(rows.length)),
    tile(words.live, count(live.length)),
    tile(words.nearCompaction, count(near), null, near > 0),
    tile(words.requests, count(knownSum(rows.map((row) => row.requests)) ?? 0)),
    tile(words.cost, cost(spent, currency), costRemark(spent, currency) || null),
  ];
}

/**
 * @param {HTMLElement} main
 * @param {AbortSignal} signal Ends the view.
 * @returns {() => void} Draws it again.
 */
export function listView(main, signal) {
  /** @type {Map<string, Row>} */
  const past = new Map();
  /** @type {Listing | null} */
  let listing = null;
  let limit = PAGE_ROWS;

  const filter = h("input", { type: "search", placeholder: words.filter, "aria-label": words.filter });
  filter.value = currentRoute().query.get("filter") ?? "";
  filter.addEventListener("input", () => setQuery({ filter: filter.value }));
  const [tiles, scope, notes, foot] = ["tiles", "scope", "notes", "foot"].map((style) => h("div", { class: style }));
  const [head, body] = [h("thead"), h("tbody")];
  const legend = h("div", { class: "legend" }, ...legendKeys());
  const controls = h("header", {}, h("h1", {}, words.sessions), notes, filter, scope);
  const table = h("div", { class: "scroll" }, h("table", { id: "sessions" }, head, body));
  main.replaceChildren(tiles, h("section", { class: "card" }, controls, legend, table, foot));
  document.title = `${words.sessions} · dsh-exporter`;

  addEventListener(
    "keydown",
    (event) => {
      if (event.key !== "/" || document.activeElement === filter) return;
      event.preventDefault();
      filter.focus();
    },
    { signal },
  );

  /** @type {(order: Order) => void} */
  const sort = ({ key, descending }) => setQuery({ sort: (descending ? "-" : "") + key });

  function draw() {
    if (!listing) return;
    const show = currentRoute().query.get("show") ?? "";
    const live = new Map(listing.live.map((row) => [row.label, row]));
    const wanted = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    /** @type {(row: Row) => boolean} */
    const matches = (row) =>
      wanted.every((word) => `${row.label} ${row.project} ${row.model ?? ""}`.toLowerCase().includes(word));
    const rows = [...(show === "live" ? live : new Map([...past, ...live])).values()].filter(matches);

    // Busy sessions would overtake each other every second, so they count as equally recent.
    const { key: sortKey, descending } = order();
    const column = COLUMNS.find((column) => column.key === sortKey);
    /** @type {(row: Row) => SortValue} */
    const value = (row) => (column?.key !== "active" || !isBusy(row) ? (column?.value(row) ?? null) : Infinity);
    /** @type {(row: Row) => boolean} */
    const isBusy = (row) => live.has(row.label) && Date.now() - row.last_activity < 5 * 60_000;
    const ranked = rows.map((row) => ({ row, rank: value(row) }));
    ranked.sort(
      (a, b) =>
        compare(a.rank, b.rank, descending) ||
        Number(isNear(b.row)) - Number(isNear(a.row)) ||
        b.row.created_at - a.row.created_at,
    );

    const shown = asTree(ranked.map(({ row }) => row)).slice(0, limit);
    const { unread, unreadable, omitted, currency } = listing;
    tiles.ariaBusy = String(unread !== 0);
    fill(tiles, ...totals(rows, listing.live.filter(matches), currency));
    fill(
      scope,
      choice({ "": words.all, live: words.live }, show, (value) => setQuery({ show: value })),
    );
    fill(
      notes,
      !!unread && h("b", {}, h("progress", {}), words.unread(count(unread))),
      unreadable > 0 && h("span", { class: "alarm" }, words.unreadable(count(unreadable))),
      omitted > 0 && h("span", {}, words.older(count(omitted))),
    );
    fill(head, ...sortingHead(shownColumns(), order, sort).children);
    fill(body, ...shown.map(({ row, depth }) => tableRow(row, depth, live.has(row.label), currency)));
    const emptiness = past.size + live.size > 0 ? words.noMatch : words.noSessions;
    fill(
      foot,
      rows.length === 0 && unread === 0 && h("p", { class: "empty" }, emptiness),
      more(rows.length - limit, () => {
        limit += 4 * PAGE_ROWS;
        draw();
      }),
    );
  }

  poll(async () => {
    const previous = listing;
    listing = await getListing(previous?.version ?? 0, signal);
    if (!listing) throw new Error("the page is turned off");
    if (listing.whole) past.clear();
    // A session that has just gone quiet keeps its last figures until its log is read again.
    for (const row of [...(listing.whole ? [] : (previous?.live ?? [])), ...listing.past]) past.set(row.label, row);
    draw();
    return listing.unread === 0 ? 2000 : past.size < PAGE_ROWS ? 100 : 500;
  }, signal);
  return draw;
}
