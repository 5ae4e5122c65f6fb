'use strict';

const NUMBER = '(0|[1-9]\\d{0,8})';
const TAG = '[0-9A-Za-z-]+(?:\\.[0-9A-Za-z-]+)*';

function parse(text) {
  const pattern = new RegExp(`^v?${NUMBER}\\.${NUMBER}\\.${NUMBER}(?:-(${TAG}))?(?:\\+${TAG})?$`);
  const match = pattern.exec(text.trim());
  if (!match) throw new TypeError(`invalid version: ${text}`);
  const [major, minor, patch] = match.slice(1, 4).map(Number);
  return { major, minor, patch, pre: match[4] ? match[4].split('.') : [] };
}

function orderIdentifiers(a, b) {
  const aNumeric = /^\d+$/.test(a);
  const bNumeric = /^\d+$/.test(b);
  if (aNumeric && bNumeric) return Number(a) - Number(b);
  if (aNumeric !== bNumeric) return aNumeric ? -1 : 1;
  return a < b ? -1 : Number(a > b);
}

// A prerelease comes before its release. Build metadata does not count.
function order(a, b) {
  const main = a.major - b.major || a.minor - b.minor || a.patch - b.patch;
  if (main) return Math.sign(main);
  if (!a.pre.length || !b.pre.length) return Math.sign(b.pre.length - a.pre.length);
  for (let i = 0; i < Math.min(a.pre.length, b.pre.length); i++) {
    const step = orderIdentifiers(a.pre[i], b.pre[i]);
    if (step) return Math.sign(step);
  }
  return Math.sign(a.pre.length - b.pre.length);
}

function compare(a, b) {
  return order(parse(a), parse(b));
}

module.exports = { parse, order, compare };
