// @ts-check
// Brings the gateway up to date with each session. The session's own events are the only queue.
import { eventLine, headerLine } from "./redact.mjs";

/**
 * A session of the harness. Releases up to 0.1.1 have `events`; later ones have `snapshotEvents`.
 * @typedef {object} Session
 * @property {import("./redact.mjs").Json} header
 * @property {number} seq The seq that its next event will have.
 * @property {number} [inheritedEventCount]
 * @property {readonly import("./redact.mjs").Json[]} [events]
 * @property {(from: number, to: number) => readonly import("./redact.mjs").Json[]} [snapshotEvents]
 */

const BATCH_DELAY_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const EXIT_FLUSH_MS = 2000;

// A batch is built on the agent's own thread, so it is kept to a few milliseconds of work.
const MAX_BATCH_EVENTS = 2000;
const MAX_BATCH_CHARS = 1 << 20;

/** While the gateway is away, at most this many sessions that have ended are kept in memory for it. */
const MAX_ENDED_SESSIONS = 64;

export class Sender {
  #gateway;
  #warn;
  /** The sessions that the gateway is behind on. @type {Set<Session>} */
  #behind = new Set();
  /** @type {Set<Session>} */
  #ended = new Set();
  /** What the gateway has acknowledged. @type {WeakMap<Session, number>} */
  #nextSeq = new WeakMap();
  /** @type {WeakSet<Session>} */
  #refused = new WeakSet();
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  /** @type {Promise<void> | undefined} */
  #sending;
  #failures = 0;
  #exiting = false;

  /**
   * @param {Pick<import("./gateway.mjs").Gateway, "post">} gateway
   * @param {(message: string) => void} warn
   */
  constructor(gateway, warn) {
    this.#gateway = gateway;
    this.#warn = warn;
  }

  /** @param {Session} session */
  note(session) {
    if (this.#refused.has(session)) return;
    this.#behind.add(session);
    this.#schedule(BATCH_DELAY_MS);
  }

  /** @param {Session} session */
  noteEnd(session) {
    if (this.#behind.has(session)) this.#ended.add(session);
    if (this.#ended.size > MAX_ENDED_SESSIONS) {
      const [oldest] = this.#ended;
      this.#giveUp(oldest, "too many ended sessions are waiting for the gateway");
    }
  }

  /** Sends what is left, but waits only briefly. */
  async flush() {
    /** @type {NodeJS.Timeout | undefined} */
    let deadline;
    this.#exiting = true;
    await Promise.race([this.#send(), new Promise((resolve) => (deadline = setTimeout(resolve, EXIT_FLUSH_MS)))]);
    clearTimeout(deadline);
  }

  /** @param {number} delayMs */
  #schedule(delayMs) {
    this.#timer ??= setTimeout(() => void this.#send(), delayMs).unref();
  }

  #send() {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#sending ??= this.#sendAll().finally(() => (this.#sending = undefined));
    return this.#sending;
  }

  async #sendAll() {
    try {
      // Sessions take turns, so that one long history holds up no other.
      for (let hasBacklog = true; hasBacklog || (this.#exiting && this.#behind.size > 0); ) {
        hasBacklog = false;
        for (const session of [...this.#behind]) {
          const known = session.seq;
          if (this.#behind.has(session)) await this.#sendBatch(session);
          hasBacklog ||= this.#behind.has(session) && (this.#nextSeq.get(session) ?? 0) < known;
        }
      }
      if (this.#behind.size > 0) this.#schedule(BATCH_DELAY_MS);
    } catch (failure) {
      this.#backOff(failure);
    }
  }

  /** @param {Session} session */
  async #sendBatch(session) {
    const from = this.#nextSeq.get(session) ?? 0;
    if (from >= session.seq) return this.#forget(session);
    let lines;
    try {
      lines = batch(session, from);
    } catch {
      // The error could quote the conversation.
      return this.#giveUp(session, "an event has a shape that this plugin does not know");
    }

    const { status, nextSeq, error, retryAfterMs } = await this.#gateway.post(lines);
    const reason = `the gateway answered ${status} ${error ?? ""}`.trim();
    if (status === 400 || status === 413) return this.#giveUp(session, reason);
    const hasMoved = nextSeq !== undefined && (status === 200 ? nextSeq > from : status === 409 && nextSeq < from);
    if (!hasMoved) throw Object.assign(new Error(reason), { retryAfterMs });
    this.#nextSeq.set(session, nextSeq);
    this.#failures = 0;
    if (nextSeq >= session.seq) this.#forget(session);
  }

  /** @param {unknown} failure */
  #backOff(failure) {
    const { message, code, retryAfterMs = 0 } = /** @type {Error & {code?: string, retryAfterMs?: number}} */ (failure);
    if (this.#failures++ === 0) this.#warn(`cannot send events, and will keep trying: ${message || code}`);
    const backoff = Math.min(BATCH_DELAY_MS * 2 ** this.#failures, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#schedule(Math.max(backoff, Math.min(retryAfterMs, MAX_BACKOFF_MS)));
  }

  /**
   * @param {Session} session
   * @param {string} reason
   */
  #giveUp(session, reason) {
    this.#warn(`the rest of a session is not sent: ${reason}`);
    this.#refused.add(session);
    this.#forget(session);
  }

  /** @param {Session} session */
  #forget(session) {
    this.#behind.delete(session);
    this.#ended.delete(session);
  }
}

/**
 * @param {Session} session
 * @param {number} from
 */
function batch(session, from) {
  const to = Math.min(session.seq, from + MAX_BATCH_EVENTS);
  let lines = headerLine(session.header, session.inheritedEventCount);
  for (const event of session.snapshotEvents?.(from, to) ?? session.events?.slice(from, to) ?? []) {
    lines += eventLine(event);
    if (lines.length > MAX_BATCH_CHARS) break;
  }
  return lines;
}
