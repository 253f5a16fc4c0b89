// @ts-check
// A Cordis plugin that sends each session's events, without their text, to a dsh-exporter gateway.
import { Gateway } from "./gateway.mjs";
import { Sender } from "./sender.mjs";

/** @typedef {import("./sender.mjs").Session} Session */

/**
 * The part of the harness's plugin context that is used here.
 * @typedef {object} Context
 * @property {(hook: string, listener: (session: Session) => void) => void} on
 * @property {(setUp: () => () => Promise<void>) => void} effect
 * @property {{list(): Session[]}} sessions
 */

export const name = "dsh-exporter";
export const inject = ["sessions"];

/**
 * Standard output may carry the harness's own protocol.
 * @param {string} message
 */
function warn(message) {
  console.error(`dsh-exporter: ${message}`);
}

/**
 * @param {Context} context
 * @param {{url?: string, token?: string}} [config]
 */
export function apply(context, config) {
  const url = config?.url ?? process.env.DSH_EXPORTER_INGEST_URL ?? "";
  const token = String(config?.token ?? process.env.DSH_EXPORTER_INGEST_TOKEN ?? "").trim();
  // A mistake in monitoring must not keep the agent from starting.
  if (!/^https?:/i.test(url) || !URL.canParse(url) || !/^[!-~]+$/.test(token)) {
    return warn("nothing is sent: set `url` to the gateway's http or https address, and `token` to one of its tokens");
  }

  const sender = new Sender(new Gateway(new URL(url), token), warn);
  // These run inside the agent's own calls, so they only take a note.
  context.on("session/created", (session) => sender.note(session));
  context.on("session/event", (session) => sender.note(session));
  context.on("session/disposed", (session) => sender.noteEnd(session));
  context.effect(() => {
    context.sessions.list().forEach((session) => sender.note(session));
    const flush = () => void sender.flush();
    process.once("beforeExit", flush);
    return async () => {
      process.off("beforeExit", flush);
      await sender.flush();
    };
  });
}
