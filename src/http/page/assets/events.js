// What changed the context besides the conversation, newest first.

import { button, choice, fill, h, heading, more, name } from "./dom.js";
import { count, signed, time } from "./format.js";
import { term, words } from "./language.js";
import { sessionUrl } from "./route.js";

/**
 * @import { EventRow, Session } from "./api.js"
 * @import { Child } from "./dom.js"
 */

const PAGE_ROWS = 10;

/** Its sign, title and detail. @type {(event: EventRow) => [string, string, Child]} */
function describe(event) {
  switch (event.kind) {
    case "cut":
      return ["✂\ufe0e", term(event.by), event.trigger && term(event.trigger)];
    case "failed_compaction":
      return ["!", term("compaction"), term(event.outcome)];
    case "injection":
      return ["+", term(event.kind), name(event.producer)];
    case "model_switch":
      return ["⇄", term(event.kind), name(`${event.from} → ${event.to}`)];
  }
}

/** @type {(event: EventRow, session: Session, pinned: number | null) => HTMLElement} */
function item(event, { label, requests }, pinned) {
  const [sign, title, detail] = describe(event);
  const request = event.request <= requests.length ? event.request : null;
  const href = sessionUrl(label, request, location.search);
  const when = request === null ? words.sinceLast : words.before(String(request));
  return h(
    "li",
    { class: event.kind, "aria-current": event.request === pinned },
    h(
      "a",
      { href, "data-key": `${event.kind} ${event.seq}` },
      h("i", { "aria-hidden": "true" }, sign),
      h("span", { class: "what" }, h("b", {}, title), " ", detail),
      h("span", { class: "delta" }, event.tokens !== 0 && signed(event.tokens)),
      h("span", { class: "when" }, `${time(event.time)} · ${when}`),
    ),
  );
}

export class EventList {
  element = h("section", { class: "card", id: "events" });
  #scope = "all";
  #limit = PAGE_ROWS;
  /** The index after the newest event on show, where a pin has moved the list back. */
  #end = Infinity;
  /** @type {number | null} */
  #pinned = null;
  #draw = () => {};

  /**
   * @param {Session} session
   * @param {number | null} pinned
   */
  show(session, pinned) {
    const listed = () => session.events.filter((event) => this.#scope === "all" || event.kind === "cut");
    const reachPin = () => {
      const events = listed();
      const [target, end] = [
        events.findLastIndex((event) => event.request <= (pinned ?? Infinity)) + 1,
        Math.min(this.#end, events.length),
      ];
      if (target === events.length) this.#end = Infinity;
      else if (target > end || target <= end - this.#limit) this.#end = Math.max(target, this.#limit);
    };
    if (pinned !== this.#pinned) reachPin();
    this.#pinned = pinned;

    this.#draw = () => {
      const events = listed();
      const end = Math.min(this.#end, events.length);
      const scopes = choice({ all: words.all, cuts: words.cuts }, this.#scope, (scope) => {
        [this.#scope, this.#end] = [scope, Infinity];
        reachPin();
        this.#draw();
      });
      const showLater = () => {
        [this.#limit, this.#end] = [this.#limit + events.length - end, Infinity];
        this.#draw();
      };
      const items = events.slice(Math.max(end - this.#limit, 0), end).map((event) => item(event, session, pinned));
      fill(
        this.element,
        heading(words.events, scopes),
        end < events.length &&
          button(words.later(count(events.length - end)), showLater, { class: "more later", "data-key": "later" }),
        session.events.length > 0 ? h("ol", {}, ...items.reverse()) : h("p", { class: "empty" }, words.noEvents),
        more(end - this.#limit, () => {
          this.#limit += 10 * PAGE_ROWS;
          this.#draw();
        }),
      );
    };
    this.#draw();
  }
}
