"use strict";

const { distance } = require("./distance");

const MAX_EDITS = 2;
const MAX_SUGGESTIONS = 3;
// Editors on slow devices set this to use only the start of the dictionary for suggestions.
const MAX_WORDS = Number(process.env.SPELLING_MAX_WORDS) || Infinity;

class Speller {
  #words;
  #known;

  constructor(dictionary) {
    this.#known = new Set(dictionary.map((word) => word.toLowerCase()));
    this.#words = [...this.#known].slice(0, MAX_WORDS);
  }

  /** Returns the nearest words, closest first and then in alphabetical order. */
  suggest(word) {
    const found = [];
    for (const candidate of this.#words) {
      const edits = distance(word, candidate);
      if (edits <= MAX_EDITS) found.push({ candidate, edits });
    }
    found.sort((a, b) => a.edits - b.edits || (a.candidate < b.candidate ? -1 : 1));
    return found.slice(0, MAX_SUGGESTIONS).map((each) => each.candidate);
  }

  /** Returns each unknown word of the text, with its offset and suggestions. */
  check(text) {
    const mistakes = [];
    for (const match of text.matchAll(/\p{L}+/gu)) {
      const word = match[0].toLowerCase();
      if (this.#known.has(word)) continue;
      mistakes.push({ word, offset: match.index, suggestions: this.suggest(word) });
    }
    return mistakes;
  }
}

module.exports = { Speller };
