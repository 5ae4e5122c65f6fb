"use strict";

const assert = require("node:assert");
const { createHash } = require("node:crypto");
const markup = require("./src/markup.js");

const WORDS = "the quick brown fox jumps over a lazy dog and runs into green woods at dusk".split(" ");
const RARE = ["a<b", "R&D", '"so"', "x>y"];
const LINES = 2400;

let state = Number(BigInt(process.env.RESEARCH_SEED ?? 0) % 2147483646n) + 1;
function pick(items) {
  state = (state * 48271) % 2147483647;
  return items[state % items.length];
}

const lines = [];
for (let line = 0; line < LINES; line++) {
  const words = Array.from({ length: 14 }, () => pick(WORDS));
  if (line % 8 === 7) words.push(pick(RARE));
  lines.push(pick(["", "", "", "# ", "> "]) + words.join(" "));
}

const html = markup.render(lines.join("\n"));
assert.ok(html.startsWith("<"));
console.log(`${html.length} characters, ${createHash("sha1").update(html).digest("hex")}`);
