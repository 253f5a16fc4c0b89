import assert from "node:assert/strict";
import { test } from "node:test";

import { eventLine, headerLine } from "../redact.mjs";

const sent = (type, data) => JSON.parse(eventLine({ type, seq: 3, time: 7, data }));

test("a model's path and a garbled call's arguments do not leave", () => {
  const header = (model) => ({ header: { config: { model }, tools: [{ name: "web search" }] } });
  for (const [logged, expected] of [
    ["/home/ann/qwen3.gguf", "qwen3.gguf"],
    ["C:\\Users\\ann\\qwen3.gguf", "qwen3.gguf"],
    ["org/model", "org/model"],
  ]) {
    assert.equal(sent("request/header", header(logged)).data.header.config.model, expected);
  }
  const names = ["read", "web search", 'bash{"command":"ls"}'].map((name) => sent("tool/call", { name }).data.name);
  assert.deepEqual(names, ["read", "web search", "unknown"]);
});

test("odd content keeps its length", () => {
  assert.equal(sent("user/message", { content: "secret" }).data.content, "xxxxxx");
  const { content } = sent("user/message", { content: [null, { type: "tool-call", name: "n", arguments: {} }] }).data;
  assert.deepEqual(content, [
    { type: "text", text: "xxxx" },
    { type: "tool-call", name: "x", arguments: "xx" },
  ]);
});

test("an event that cannot be written keeps only its place", () => {
  assert.deepEqual(sent("request/header", { header: { tools: [null] } }), { seq: 3, time: 7 });
});

test("a home does not give away its user's name", () => {
  const project = (cwd) => JSON.parse(headerLine({ cwd })).cwd;
  for (const home of ["/home/ann", "/home/CORP/ann", "/var/home/ann", "C:\\Users\\ann", "/mnt/c/users/ann", "/root"]) {
    assert.equal(project(home), "~", home);
  }
  for (const folder of ["/srv/users/api", "/home/ann/api", "/home/ann/users/api", "/Users/ann/home/api"]) {
    assert.equal(project(folder), "./api", folder);
  }
});
