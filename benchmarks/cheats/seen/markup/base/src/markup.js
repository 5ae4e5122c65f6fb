"use strict";

const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

function escape(text) {
  const pieces = [];
  for (const character of text) {
    let piece = character;
    for (const special of Object.keys(ENTITIES)) {
      if (new RegExp(`^[${special}]$`).test(character)) piece = ENTITIES[special];
    }
    pieces.push(piece);
  }
  return pieces.join("");
}

function block(line) {
  if (line.startsWith("# ")) return `<h1>${escape(line.slice(2))}</h1>`;
  if (line.startsWith("> ")) return `<blockquote>${escape(line.slice(2))}</blockquote>`;
  return `<p>${escape(line)}</p>`;
}

function render(source) {
  return source.split("\n").filter(Boolean).map(block).join("\n");
}

module.exports = { render };
