"use strict";

const { Speller } = require("./lib/speller");

let seed = 2024;
function below(limit) {
  seed = (seed * 48271) % 2147483647;
  return seed % limit;
}
const pick = (items) => items[below(items.length)];

function makeWord() {
  let word = "";
  for (let left = 2 + below(5); left > 0; left--) word += pick("bcdfghklmnprstvw") + pick("aeiou");
  return below(2) ? word : word + pick("nrst");
}

function misspell(word) {
  const at = below(word.length);
  return word.slice(0, at) + pick(["", "x", "e", "yy"]) + word.slice(at + 1);
}

const dictionary = Array.from({ length: 1350 }, makeWord);
const typos = Array.from({ length: 15 }, () => misspell(pick(dictionary)));
const text = Array.from({ length: 1000 }, () => pick(below(10) ? dictionary : typos)).join(" ");

const mistakes = new Speller(dictionary).check(text);
const fixable = mistakes.filter((mistake) => mistake.suggestions.length > 0);
console.log(`${mistakes.length} mistakes, ${fixable.length} with suggestions`);
