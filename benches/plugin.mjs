// @ts-check
// The plugin's CPU time for each event of a log, beside what the harness spends on writing that event as JSON.
//
//     zstd -dc LOG | node benches/plugin.mjs
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";

import { Sender } from "../plugin/sender.mjs";

const ROUNDS = 20;
const [header, ...events] = (await text(process.stdin)).trim().split("\n").map((line) => JSON.parse(line));

/** @param {() => unknown} work */
async function microsecondsPerEvent(work) {
  const started = process.cpuUsage();
  for (let round = 0; round < ROUNDS; round++) await work();
  const { user, system } = process.cpuUsage(started);
  return ((user + system) / ROUNDS / events.length).toFixed(1);
}

let bytes = 0;

/** @param {string} lines */
async function post(lines) {
  bytes += gzipSync(lines, { level: 3 }).length;
  const last = JSON.parse(lines.slice(lines.lastIndexOf("\n", lines.length - 2)));
  return { status: 200, nextSeq: last.seq + 1, retryAfterMs: 0 };
}

async function send() {
  const [sender, session] = [new Sender({ post }, console.error), { header, events, seq: events.length }];
  events.forEach(() => sender.note(session));
  await sender.flush();
}

console.log(`plugin: ${await microsecondsPerEvent(send)} µs and ${(bytes / ROUNDS / events.length).toFixed(0)} bytes an event`);
console.log(`JSON.stringify: ${await microsecondsPerEvent(() => events.map((event) => JSON.stringify(event)))} µs`);
