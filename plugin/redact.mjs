// @ts-check
// Writes events as log lines that hold only what is listed here. Text becomes filler of the same length.
// The filler has as many characters outside ASCII as the text, because those take more tokens.
import { createHmac, randomBytes } from "node:crypto";
import { homedir } from "node:os";

/** @typedef {any} Json */
/** @typedef {(value: Json) => Json} Rule */

/** The gateway must see that a prompt or a schema changed. A key that never leaves keeps it from guessing which. */
const FINGERPRINT_KEY = randomBytes(32);

/** Numbers, flags and identifiers. @type {Rule} */
const keep = (value) => (typeof value === "object" && value !== null ? undefined : value);

/** Whether there was any. @type {Rule} */
const presence = (value) => (value === null ? null : true);

/** @type {(text: string) => number} */
const nonAscii = (text) => text.replace(/[^\u0080-\uffff]+/g, "").length;

/**
 * Filler that makes `frame` as long as `text` is, in ASCII and in other characters.
 * @param {string} text
 * @param {string} [frame]
 * @param {string} [start] What the filler starts with, as far as there is room.
 */
function padding(text, frame = "", start = "") {
  const length = Math.max(0, text.length - frame.length);
  const other = Math.min(length, Math.max(0, nonAscii(text) - nonAscii(frame)));
  return start.slice(0, length - other).padEnd(length - other, "x") + "é".repeat(other);
}

/** @type {Rule} */
const filler = (text) => (typeof text === "string" ? padding(text) : undefined);

/** Only whether a delta is empty matters. @type {Rule} */
const emptiness = (text) => (text ? "x" : "");

/** @type {(text: string) => string} */
const hash = (text) => createHmac("sha256", FINGERPRINT_KEY).update(text).digest("hex").slice(0, 16);

/** Filler that changes when the text does. @type {(text: string) => string} */
const fingerprint = (text) => padding(text, "", hash(text));

/** @type {Rule} */
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** A local server names a model by its path, of which only the last part leaves. @type {Rule} */
const model = (name) =>
  typeof name === "string" && /^(~|\.\.?|.:)?\/|\\/.test(name) ? name.split(/[/\\]/).filter(Boolean).at(-1) : keep(name);

/** The names of the tools that any request has offered. @type {Set<Json>} */
const offeredTools = new Set();

/** A garbled call can have its arguments in its name. @type {Rule} */
const toolName = (name) => (/^[\w.:-]{0,64}$/.test(name) || offeredTools.has(name) ? keep(name) : "unknown");

/** @type {(rule: Rule) => Rule} */
const each = (rule) => (items) => (Array.isArray(items) ? items.map(rule) : undefined);

/**
 * An object with only these fields: names that are kept as they are, then those that have a rule.
 * @param {string} kept
 * @param {Record<string, Rule>} [ruled]
 * @returns {Rule}
 */
function only(kept, ruled = {}) {
  const rules = kept.split(" ").filter(Boolean).map((key) => /** @type {[string, Rule]} */ ([key, keep]));
  rules.push(...Object.entries(ruled));
  return (value) => {
    if (typeof value !== "object" || value === null) return undefined;
    /** @type {Record<string, Json>} */
    const result = {};
    for (const [key, rule] of rules) if (value[key] !== undefined) result[key] = rule(value[key]);
    return result;
  };
}

/**
 * @param {Json} block
 * @param {Rule} text
 * @returns {Json}
 */
function contentBlock(block, text) {
  // The gateway estimates a block without a type as the text of its JSON.
  if (typeof block?.type !== "string") return { type: "text", text: text(JSON.stringify(block)) };
  const { type } = block;
  if (type === "text" || type === "reasoning") return { type, text: text(block.text) };
  if (type === "tool-call") return { type, name: filler(block.name), arguments: filler(asText(block.arguments)) };
  if (type === "tool-result") return { type, isError: keep(block.isError), content: content(block.content) };
  // Any other block is estimated by the length of its JSON.
  if (type !== "image") return { type: padding(JSON.stringify(block), '{"type":""}') };
  return { type, d: padding(JSON.stringify({ ...block, offloaded: undefined }), '{"type":"image","d":""}') };
}

/** @type {Rule} */
function toolSchema(tool) {
  offeredTools.add(tool.name);
  const [json, bare] = [JSON.stringify(tool), { name: keep(tool.name), d: "" }];
  const frame = JSON.stringify(bare);
  return json.length < frame.length ? { name: bare.name } : { ...bare, d: padding(json, frame, hash(json)) };
}

const blocks = each((block) => contentBlock(block, filler));

/** A plugin may log plain text in place of blocks. @type {Rule} */
const content = (value) => blocks(value) ?? filler(value);

const usage = only("inputTokens outputTokens cacheReadTokens cacheWriteTokens reasoningTokens");
const failure = only("code");
const provenance = only("kind plugin form callId", { replayState: only("", { response: only("", { responseModel: model }) }) });

/** @type {Rule} */
const source = (value) => ({ ...provenance(value), name: value?.kind === "skill-invocation" ? keep(value.name) : undefined });

/** @type {Rule} */
const config = (value) => ({ ...only("provider maxTokens reasoningEffort", { model })(value), rest: hash(JSON.stringify(value)) });

const message = only("isError", { content, source });
const reason = only("kind code", { failure, error: failure });
const chunk = only("type", { text: emptiness, argumentsDelta: emptiness, name: emptiness, usage, reason });
const run = { dt: each(keep), texts: each(emptiness), args: each(emptiness), name: emptiness };
const stream = each(only("time time0", { chunk, ...run }));
const summaryCall = only("provider preparationId", { model, usage });
const nestedCall = only("subCallId isError", { name: toolName });
const preparation = only("preparationId", { plan: only("strategy"), call: summaryCall });
const statuses = each(only("status"));

/** The event types that the gateway reads. @type {Map<string, Rule>} */
const DATA = new Map(
  Object.entries({
    "turn/start": only("turn"),
    "turn/end": only("turn", { reason }),
    "step/start": only("turn step"),
    "step/end": only("turn step"),
    "request/header": only("", { header: only("", { config, system: fingerprint, tools: each(toolSchema) }) }),
    "request/context": only("contextWindow"),
    "user/message": message,
    "developer/message": only("", { message }),
    "system/message": only("", { message: only("", { content: each((block) => contentBlock(block, fingerprint)) }) }),
    "assistant/chunk": only("turn step", { chunk }),
    "assistant/message": only("turn step interrupted", { message, usage, stream }),
    "assistant/attempt": only("turn step", { stream }),
    "tool/call": only("callId", { name: toolName }),
    "tool/result": only("", { message, error: failure }),
    "tool/code-dispatch": nestedCall,
    "tool/ptc-dispatch": nestedCall,
    "llm/retry": only("turn step", { failure }),
    "compaction/start": only("turn"),
    "compaction/end": only("", { error: presence }),
    "compaction/prune": only(""),
    "compaction/summary": summaryCall,
    "compaction/preparation/planned": preparation,
    "compaction/preparation/call": preparation,
    "compaction/preparation/ready": preparation,
    "compaction/preparation/failed": preparation,
    "compaction/preparation/discarded": preparation,
    "context/rewrite": only("mode"),
    "image/offload": only(""),
    "session/end-seed": only("inherited"),
    "subagent/catalog": only("childId"),
    "todo/write": only("", { todos: statuses }),
    "graph/change": only("graphId revision", {
      snapshot: only("status pendingWake", { work: statuses, omitted: only("work records inputs") }),
    }),
  }),
);

const replacement = only("op start end startSeq endSeq");

/**
 * An event of any other type is sent as a bare sign of life, since seqs may have no gaps.
 * @param {Json} event
 */
export function eventLine({ type, seq, time, data, surfaceOp }) {
  const rule = DATA.get(type);
  try {
    const op = surfaceOp === "append" ? surfaceOp : replacement(surfaceOp);
    const line = rule ? { type, seq, time, data: rule(data) ?? {}, surfaceOp: op } : { type: "other", seq, time };
    return `${JSON.stringify(line)}\n`;
  } catch {
    // The gateway counts a line without a type as skipped, and goes on.
    return `${JSON.stringify({ seq, time })}\n`;
  }
}

/** Where systems usually put a user's home. The exporter has the same rules for logs. */
const USUAL_HOMES = [
  /^(var\/)?root$/,
  /^((mnt\/|cygdrive\/)?[a-z]:?\/|home\/)?(home|users|documents and settings)\/[^/]+$/i,
  /^(?!home\/|Users\/)([^/]+\/){1,2}(home|Users)\/[^/]+$/,
  /^home\/(?=[^/]*[A-Z])[^a-z/]+\/[^/]+$/,
];

/**
 * Only the last part of the working directory leaves, and not even that if it is named after a user.
 * @param {string} cwd
 */
function project(cwd) {
  const parts = cwd.split(/[/\\]/).filter(Boolean);
  const path = parts.join("/");
  const isHome = path === homedir().split(/[/\\]/).filter(Boolean).join("/") || USUAL_HOMES.some((home) => home.test(path));
  if (isHome) return "~";
  return parts.length > 0 ? `./${parts.at(-1)}` : "/";
}

const header = only("version id createdAt parentSession origin isSeeded seedLength", { cwd: project });

/**
 * @param {Json} live The header as the running harness has it.
 * @param {number} [inheritedEventCount]
 */
export function headerLine(live, inheritedEventCount) {
  // Release 0.1.2 writes format 0, but holds the cut of a fork the newer way.
  const cut = live.version === 0 && live.isSeeded ? { isSeeded: undefined, seedLength: inheritedEventCount } : {};
  return `${JSON.stringify({ type: "session", ...header(live), ...cut })}\n`;
}
