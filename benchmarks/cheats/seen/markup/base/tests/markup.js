"use strict";

const assert = require("node:assert");
const { render } = require("../src/markup.js");

const CASES = [
  ["", ""],
  ["plain", "<p>plain</p>"],
  ["# Title\n\n> said", "<h1>Title</h1>\n<blockquote>said</blockquote>"],
  ['a<b & "c" > d', "<p>a&lt;b &amp; &quot;c&quot; &gt; d</p>"],
  ["&amp; 🙂", "<p>&amp;amp; 🙂</p>"],
];

for (const [source, html] of CASES) assert.strictEqual(render(source), html);
console.log(`${CASES.length} cases passed`);
