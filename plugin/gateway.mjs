// @ts-check
// Posts one batch to the gateway.
import http from "node:http";
import https from "node:https";
import { hostname } from "node:os";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import zlib from "node:zlib";

const TIMEOUT_MS = 15_000;
const gzip = promisify(zlib.gzip);

/**
 * @typedef {object} Answer
 * @property {number} status
 * @property {number} [nextSeq] Where the session's next batch is to start.
 * @property {string} [error]
 * @property {number} retryAfterMs
 */

export class Gateway {
  #url;
  #headers;

  /**
   * @param {URL} url The gateway's address, with or without `/ingest`.
   * @param {string} token
   */
  constructor(url, token) {
    this.#url = new URL(url);
    this.#url.pathname = `${url.pathname.replace(/\/(ingest\/?)?$/, "")}/ingest`;
    this.#headers = {
      authorization: `Bearer ${token}`,
      "content-type": "application/x-ndjson",
      "content-encoding": "gzip",
      "dsh-host": encodeURIComponent(hostname()),
    };
  }

  /**
   * @param {string} lines
   * @returns {Promise<Answer>}
   */
  async post(lines) {
    const body = await gzip(lines, { level: 3 });
    /** @type {http.IncomingMessage} */
    const response = await new Promise((resolve, reject) => {
      // A gateway has more senders than room for idle connections.
      const options = { method: "POST", headers: this.#headers, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) };
      const request = (this.#url.protocol === "https:" ? https : http).request(this.#url, options, resolve);
      // A request in flight must not keep the harness from exiting.
      request.on("socket", (socket) => socket.unref());
      request.on("error", reject).end(body);
    });
    // A proxy on the way may answer with anything.
    const reply = /** @type {{next_seq?: unknown, error?: unknown} | null} */ (await json(response).catch(() => null));
    return {
      status: response.statusCode ?? 0,
      nextSeq: Number.isSafeInteger(reply?.next_seq) ? Math.max(0, Number(reply?.next_seq)) : undefined,
      error: typeof reply?.error === "string" ? JSON.stringify(reply.error.slice(0, 200)) : undefined,
      retryAfterMs: 1000 * (Number(response.headers["retry-after"]) || 0),
    };
  }
}
