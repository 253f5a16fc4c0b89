import assert from "node:assert/strict";
import test from "node:test";

import { eventLine, headerLine } from "../redact.mjs";
import { Sender } from "../sender.mjs";

function session(id, length) {
  const events = Array.from({ length }, (_, seq) => ({ type: "turn/start", seq, time: 1, data: { turn: 1 } }));
  return { header: { version: 4, id, createdAt: 1 }, events, seq: length };
}

/** A gateway that acknowledges each batch, unless `answers` still has something else to say. */
function rig(...answers) {
  const [batches, warnings] = [[], []];
  async function post(lines) {
    const [header, ...events] = lines.trim().split("\n").map((line) => JSON.parse(line));
    batches.push([header.id, events[0].seq, events.length]);
    const answer = answers.shift() ?? { status: 200, nextSeq: events.at(-1).seq + 1 };
    if (answer instanceof Error) throw answer;
    return { retryAfterMs: 0, ...answer };
  }
  return { batches, warnings, sender: new Sender({ post }, (warning) => warnings.push(warning)) };
}

test("a long history goes in pieces, taking turns with other sessions", async () => {
  const { sender, batches } = rig();
  [session("long", 4500), session("short", 3)].forEach((each) => sender.note(each));
  await sender.flush();
  assert.deepEqual(batches, [["long", 0, 2000], ["short", 0, 3], ["long", 2000, 2000], ["long", 4000, 500]]);
});

test("after a gap it sends again from where the gateway says", async () => {
  const { sender, batches } = rig(undefined, { status: 409, nextSeq: 0 });
  sender.note(session("a", 2001));
  await sender.flush();
  assert.deepEqual(batches, [["a", 0, 2000], ["a", 2000, 1], ["a", 0, 2000], ["a", 2000, 1]]);
});

test("failures lose nothing and are reported once", async () => {
  const { sender, batches, warnings } = rig(new Error("refused"), { status: 503 }, { status: 200 });
  sender.note(session("a", 3));
  for (let attempt = 0; attempt < 5; attempt++) await sender.flush();
  assert.deepEqual(batches, Array(4).fill(["a", 0, 3]));
  assert.equal(warnings.length, 1);
});

test("a session that the gateway cannot read holds up no other", async () => {
  const { sender, batches, warnings } = rig({ status: 400 });
  const bad = session("bad", 1);
  [bad, session("good", 1)].forEach((each) => sender.note(each));
  await sender.flush();
  sender.note(bad);
  await sender.flush();
  assert.deepEqual(batches, [["bad", 0, 1], ["good", 0, 1]]);
  assert.match(warnings.join(), /answered 400/);
});

test("only so many ended sessions wait for the gateway", async () => {
  const { sender, batches, warnings } = rig();
  for (let number = 0; number < 70; number++) {
    const ended = session(`s${number}`, 1);
    sender.note(ended);
    sender.noteEnd(ended);
  }
  await sender.flush();
  assert.deepEqual([batches.length, batches[0][0], warnings.length], [64, "s6", 6]);
});

test("unknown types, fields and blocks leave only their size", () => {
  const block = { type: "file", attachment: { name: "SECRET\n😀" } };
  const data = { content: [block], source: { kind: "ci", name: "SECRET", summary: "SECRET" }, title: "SECRET" };
  const line = eventLine({ type: "user/message", seq: 0, time: 1, data, surfaceOp: "append" });
  assert.equal(JSON.stringify(JSON.parse(line).data.content[0]).length, JSON.stringify(block).length);
  assert.doesNotMatch(line + eventLine({ type: "SECRET", seq: 1, time: 1, data }), /SECRET/);
});

test("a working directory leaves only its last part, and a home nothing", () => {
  const sent = (cwd) => JSON.parse(headerLine({ version: 4, id: "a", createdAt: 1, cwd })).cwd;
  assert.deepEqual(["/srv/SECRET/shop", "/home/SECRET", "C:\\Users\\SECRET\\", "/srv/root"].map(sent), ["./shop", "~", "~", "./root"]);
  assert.deepEqual(["/home/SECRET/users/api", "/Users/SECRET/home/web", "/home/users/SECRET"].map(sent), ["./api", "./web", "~"]);
});
