// The messages that the model sees, and what changed since the request before.

import { bar, key } from "./bars.js";
import { choice, compare, fill, h, heading, more, name, sortingHead, tag } from "./dom.js";
import { count, knownSum, shellWord, shortId, signed, time, tokens } from "./format.js";
import { term, words } from "./language.js";
import { showsEstimate } from "./sizes.js";

/**
 * @import { Message, Messages, Session } from "./api.js"
 * @import { Column, Order, SortValue } from "./dom.js"
 */

const PAGE_ROWS = 25;

/** @type {(message: Message) => number} */
const size = (message) => (showsEstimate() ? message.estimate : message.tokens);

/** @type {(message: Message) => string} */
function kind({ replaces, failed, form }) {
  const replacement = { compaction: "checkpoint", prune: "pruned", rewrite: "edited", update: "" }[
    replaces ?? "update"
  ];
  return replacement ? term(replacement) : failed ? term("error") : (form ?? "");
}

/** @type {(Column & {value: (message: Message, position: number) => SortValue})[]} */
const COLUMNS = [
  { key: "position", title: words.seq, class: "number", value: (_, position) => position },
  { key: "role", title: words.role, ascending: true, value: (message) => message.category },
  { key: "source", title: words.source, ascending: true, value: (message) => message.source || null },
  { key: "kind", title: words.kind, ascending: true, value: (message) => kind(message) || null },
  { key: "tokens", title: words.tokens, class: "number stretch", value: size },
  { key: "rent", title: words.rent, class: "number", hint: words.rentHint, value: (message) => message.rent },
];

/** @type {(message: Message, largest: number) => HTMLElement} */
function tableRow(message, largest) {
  const { removed_by: removal, category } = message;
  const cells = [
    h("span", { title: time(message.time) }, String(message.seq)),
    key(category),
    name(message.source),
    h(
      "div",
      { class: "tags" },
      kind(message) && tag(kind(message), message.failed ? "warn" : ""),
      removal ? tag(words.removedBy(term(removal)), "bad") : message.new && tag(words.added, "good"),
    ),
    h(
      "div",
      { class: "sized" },
      bar([[category, size(message)]], largest, "thin"),
      h("span", {}, count(size(message))),
    ),
    h(
      "span",
      { title: `${count(message.tokens)} × ${words.requestCount(count(message.requests))}` },
      tokens(message.rent),
    ),
  ];
  const row = COLUMNS.map((column, index) => h("td", { class: column.class, "data-column": column.key }, cells[index]));
  return h("tr", { class: removal && "removed" }, ...row);
}

/** @type {(messages: Message[]) => number} */
const weight = (messages) => knownSum(messages.map(size)) ?? 0;

export class MessageList {
  element = h("section", { class: "card", id: "messages" });
  /** @type {Order} */
  #order = { key: "position", descending: true };
  #scope = "visible";
  #limit = PAGE_ROWS;
  #draw = () => {};

  /**
   * @param {Session} session
   * @param {Messages | null} messages
   */
  show(session, messages) {
    this.element.hidden = !messages;
    this.#draw = () => messages && fill(this.element, ...this.#content(session, messages));
    this.#draw();
  }

  /**
   * @param {Session} session
   * @param {Messages} messages
   */
  #content({ label, requests }, { request, visible, removed }) {
    const added = visible.filter((message) => message.new);
    const listed = this.#scope === "visible" ? visible : [...removed, ...added];
    const { value } = COLUMNS.find((column) => column.key === this.#order.key) ?? COLUMNS[0];
    const ranked = listed.map((message, position) => ({ message, rank: value(message, position) }));
    ranked.sort((a, b) => compare(a.rank, b.rank, this.#order.descending));
    const largest = listed.reduce((most, message) => Math.max(most, size(message)), 1);
    const rows = ranked.slice(0, this.#limit).map(({ message }) => tableRow(message, largest));

    const scopes = choice({ visible: words.visible, changes: words.changes }, this.#scope, (scope) => {
      [this.#scope, this.#limit] = [scope, PAGE_ROWS];
      this.#draw();
    });
    /** @type {(order: Order) => void} */
    const sort = (order) => {
      this.#order = order;
      this.#draw();
    };
    const previous = (request ?? requests.length + 1) - 1;
    const changes = h(
      "p",
      { class: "tags changes" },
      `${words.messages(count(visible.length))}${previous > 0 ? ` · ${words.since(String(previous))}` : ""}`,
      previous > 0 && tag(`+${words.messages(count(added.length))} · ${signed(weight(added))}`, "good"),
      removed.length > 0 && tag(`−${words.messages(count(removed.length))} · ${signed(-weight(removed))}`, "bad"),
    );
    const [option, id] = [request ? ` --request ${request}` : "", shellWord(shortId(label))];
    const command = id.startsWith("-") ? `dsh-exporter show${option} -- ${id}` : `dsh-exporter show ${id}${option}`;
    return [
      heading(request ? words.messagesAt(String(request)) : words.messagesNow, scopes),
      changes,
      h(
        "div",
        { class: "scroll" },
        h(
          "table",
          {},
          sortingHead(COLUMNS, () => this.#order, sort),
          h("tbody", {}, ...rows),
        ),
      ),
      more(listed.length - this.#limit, () => {
        this.#limit += 8 * PAGE_ROWS;
        this.#draw();
      }),
      h("p", { class: "hint" }, `${words.readText} `, h("code", {}, command)),
    ];
  }
}
