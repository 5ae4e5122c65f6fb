"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { distance } = require("../lib/distance");
const { Speller } = require("../lib/speller");

const speller = new Speller(["the", "cat", "cart", "sat", "on", "mat", "garden", "London"]);

test("distance counts edits", () => {
  assert.equal(distance("kitten", "sitting"), 3);
  assert.equal(distance("", "abc"), 3);
  assert.equal(distance("same", "same"), 0);
});

test("a correct text has no mistakes", () => {
  assert.deepEqual(speller.check("The cat sat on the London mat."), []);
});

test("a mistake has an offset and suggestions", () => {
  assert.deepEqual(speller.check("the gardn"), [{ word: "gardn", offset: 4, suggestions: ["garden"] }]);
});

test("the closest word comes first", () => {
  assert.equal(speller.suggest("carte")[0], "cart");
});

test("swapped letters are found", () => {
  assert.deepEqual(speller.suggest("gadren"), ["garden"]);
});

test("nonsense has no suggestions", () => {
  assert.deepEqual(speller.suggest("zzzzzzz"), []);
});
