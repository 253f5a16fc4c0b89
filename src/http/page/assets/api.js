// What the exporter answers, and how it is asked.

import { words } from "./language.js";
import { ROOT } from "./route.js";

/**
 * @typedef {"system" | "tool_schemas" | "user" | "injected" | "assistant" | "tool_results"} Category
 * @typedef {Record<Category, number>} Composition
 * @typedef {{input: number, cache_read: number, cache_write: number, output: number}} Usage
 * @typedef {"compaction" | "prune" | "rewrite" | "update"} Removal
 *
 * @typedef {{symbol: string, per_usd: number, decimals: number}} Currency
 * @typedef {{cost_usd: number | null, list_cost_usd: number | null}} Cost
 *
 * @typedef {object} Sizes A context in measured tokens, and by the harness's estimate.
 * @property {Composition} measured
 * @property {number | null} gap
 * @property {Composition} context
 * @property {number | null} estimate_gap
 *
 * @typedef {RowFields & Sizes & Cost} Row A session in the list.
 * @typedef {object} RowFields
 * @property {string} label
 * @property {string} session
 * @property {number} created_at
 * @property {string | null} parent The parent's id.
 * @property {string | null} parent_label
 * @property {"root" | "fork" | "subagent"} kind
 * @property {string} project
 * @property {string | null} model
 * @property {number} last_activity
 * @property {number} requests
 * @property {number | null} projected
 * @property {number | null} headroom
 * @property {number | null} pressure_ratio
 * @property {number} uncosted_tokens
 * @property {boolean} incomplete
 *
 * @typedef {object} Listing
 * @property {number} version
 * @property {boolean} whole
 * @property {Currency} currency
 * @property {Row[]} past
 * @property {Row[]} live
 * @property {number | null} unread
 * @property {number} omitted
 * @property {number} unreadable
 *
 * @typedef {object} Graph
 * @property {number} revision
 * @property {string} status
 * @property {Record<string, number>} work
 * @property {Record<string, number>} omitted
 * @property {boolean} pending_wake
 *
 * @typedef {object} Details What a summary has beyond a row.
 * @property {string | null} provider
 * @property {boolean} turn_open
 * @property {number | null} window
 * @property {number | null} threshold
 * @property {"assumed" | "configured" | null} threshold_source
 * @property {number | null} requests_until_compaction
 * @property {number} turns
 * @property {number} tool_calls
 * @property {number} compactions
 * @property {number} prunes
 * @property {number} reclaimed_tokens
 * @property {Usage} usage
 * @property {Usage} summary_usage
 * @property {Usage} preparation_usage
 * @property {(Cost & {count: number})[]} cache_breaks_by_route
 * @property {{name: string, tokens: number, measured: number}[]} largest_tools
 * @property {Record<string, number> | null} todos
 * @property {Graph | null} graph
 *
 * @typedef {Omit<Row, "label" | "parent_label"> & Details} Summary
 *
 * @typedef {RequestFields & Sizes & Cost} RequestRow
 * @typedef {object} RequestFields
 * @property {number} request
 * @property {number} turn
 * @property {number} step
 * @property {number} time
 * @property {string} model
 * @property {Usage | null} usage
 * @property {number | null} latency_ms
 * @property {number | null} first_token_ms
 * @property {number | null} threshold
 * @property {Record<string, number>} events
 * @property {(Cost & {cause: string, miss: "complete" | "partial", lost_tokens: number}) | null} cache_break
 *
 * @typedef {{kind: "cut", by: Removal, trigger: string | null}
 *   | {kind: "failed_compaction", outcome: string}
 *   | {kind: "injection", producer: string}
 *   | {kind: "model_switch", from: string, to: string}} Change
 * @typedef {Change & {seq: number, time: number, request: number, tokens: number}} EventRow
 *
 * @typedef {object} Session The exporter leaves out the first `from` requests and their events.
 * @property {string} label
 * @property {Summary} summary
 * @property {Currency} currency
 * @property {boolean} live
 * @property {boolean} has_log
 * @property {number} fold
 * @property {number} lines
 * @property {number} from
 * @property {RequestRow[]} requests
 * @property {EventRow[]} events
 * @property {string | null} parent The parent's label, like those of the children.
 * @property {string[]} subagents
 * @property {string[]} forks
 *
 * @typedef {object} Message
 * @property {number} seq
 * @property {number} time
 * @property {Category} category
 * @property {string} source
 * @property {string | null} form
 * @property {boolean} failed
 * @property {Removal | null} replaces
 * @property {Removal | null} removed_by
 * @property {number} tokens
 * @property {number} estimate
 * @property {number} requests
 * @property {number} rent
 * @property {boolean} new
 *
 * @typedef {{request: number | null, visible: Message[], removed: Message[]}} Messages
 */

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<T | null>} `null` if there is no such thing.
 */
async function get(path, signal) {
  const response = await fetch(new URL(`api/${path}`, ROOT), { signal });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

/** @type {(since: number, signal: AbortSignal) => Promise<Listing | null>} */
export const getListing = (since, signal) => get(`sessions?since=${since}`, signal);

/** @type {(label: string, request: number | null, signal: AbortSignal) => Promise<Messages | null>} */
export const getMessages = (label, request, signal) =>
  get(`session/${encodeURIComponent(label)}/messages${request ? `?request=${request}` : ""}`, signal);

/**
 * The whole session, of which only what `known` lacks is fetched.
 * @type {(label: string, known: Session | null, signal: AbortSignal) => Promise<Session | null>}
 */
export async function getSession(label, known, signal) {
  const query = known ? `?fold=${known.fold}&from=${known.requests.length}` : "";
  /** @type {Session | null} */
  const update = await get(`session/${encodeURIComponent(label)}${query}`, signal);
  if (!update || !known) return update;
  const requests = known.requests.slice(0, update.from).concat(update.requests);
  const events = known.events.filter((event) => event.request <= update.from).concat(update.events);
  return { ...update, requests, events };
}

const RETRY_MS = 2000;

/**
 * Runs `step` again and again while the tab is visible, and says so when the exporter does not answer.
 * @param {() => Promise<number>} step Returns the milliseconds until the next run.
 * @param {AbortSignal} signal
 */
export async function poll(step, signal) {
  const status = /** @type {HTMLElement} */ (document.getElementById("connection"));
  while (!signal.aborted) {
    let pause = RETRY_MS;
    try {
      pause = await step();
      status.textContent = "";
    } catch (error) {
      if (signal.aborted) return;
      console.warn(error);
      status.textContent = words.offline;
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}
