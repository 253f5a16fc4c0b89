// One session: puts the cards together and keeps them up to date.

import { getMessages, getSession, poll } from "./api.js";
import { composition, schemas } from "./composition.js";
import { fill, h } from "./dom.js";
import { EventList } from "./events.js";
import { shortId } from "./format.js";
import { History } from "./history.js";
import { words } from "./language.js";
import { MessageList } from "./messages.js";
import { requestPanel } from "./request.js";
import { currentRoute, listUrl, navigate, sessionUrl } from "./route.js";
import { extras, tiles, title } from "./stats.js";

/** @import { Session } from "./api.js" */

/**
 * @param {HTMLElement} main
 * @param {string} label
 * @param {AbortSignal} signal Ends the view.
 * @returns {() => void} Draws it again.
 */
export function sessionView(main, label, signal) {
  /** @type {Session | null} */
  let session = null;
  /** What the messages on show are of. */
  let loaded = "";
  let loading = false;

  // Stepping from pin to pin leaves one entry in the browser's history.
  /** @type {(request: number | null) => void} */
  const pin = (request) => navigate(sessionUrl(label, request, location.search), currentRoute().request !== null);
  addEventListener("keydown", (event) => event.key === "Escape" && currentRoute().request !== null && pin(null), {
    signal,
  });

  const [history, messages, events] = [new History(pin, signal), new MessageList(), new EventList()];
  const [head, figures, optional] = ["title", "tiles", "optional"].map((style) => h("div", { class: style }));
  const [now, tools, request] = ["composition", "schemas", "request"].map((id) => h("section", { class: "card", id }));
  const top = h("div", { class: "columns" }, now, tools);
  const middle = h("div", { class: "columns" }, history.element, request);
  const noLog = h("p", { class: "card empty" }, words.noLog);
  const bottom = h(
    "div",
    { class: "columns loose" },
    noLog,
    messages.element,
    h("aside", {}, events.element, optional),
  );
  const back = h("a", { href: listUrl(), class: "back" }, `‹ ${words.sessions}`);
  main.replaceChildren(back, h("p", { class: "empty" }, words.loading));

  function draw() {
    if (!session) return;
    const { request: pinned, query } = currentRoute();
    if (!bottom.isConnected) main.replaceChildren(back, head, figures, top, middle, bottom);
    noLog.hidden = session.has_log;
    middle.hidden = events.element.hidden = !session.has_log;
    if (!session.has_log || !loaded) messages.show(session, null);
    document.title = `${session.summary.project} · ${shortId(session.summary.session)} · dsh-exporter`;
    fill(head, ...title(session));
    fill(figures, ...tiles(session));
    fill(now, ...composition(session.summary));
    fill(tools, ...schemas(session.summary));
    fill(optional, ...extras(session));
    fill(request, ...requestPanel(session, pinned, pin));
    history.show(session, query.get("by") === "turn", pinned);
    events.show(session, pinned);
    // A failure is tried again, and reported, by the next poll.
    loadMessages().catch(() => {});
  }

  /** Fetches one list at a time, so that a held arrow key skips the requests that it passes. */
  async function loadMessages() {
    while (session?.has_log && !loading) {
      const [of, { request: pinned }] = [session, currentRoute()];
      const wanted = `${of.fold} ${pinned === null ? of.lines : `#${pinned} ${pinned <= of.requests.length}`}`;
      if (wanted === loaded) return;
      loading = true;
      messages.show(of, await getMessages(label, pinned, signal).finally(() => (loading = false)));
      loaded = wanted;
    }
  }

  poll(async () => {
    session = await getSession(label, session, signal);
    if (session) draw();
    else fill(main, back, h("p", { class: "empty" }, words.notFound));
    return session?.live ? 1000 : 3000;
  }, signal);
  return draw;
}
