'use strict';

const { parse, compare } = require('./version');
const { parseRange, matches } = require('./range');

// The result is the highest version in the range (the last of equals), or null. Invalid input throws.
function maxSatisfying(versions, range) {
  for (const version of versions) parse(version);
  const alternatives = parseRange(range);
  const sorted = [...versions].sort(compare);
  const allowed = sorted.filter((version) => matches(parse(version), alternatives));
  return allowed.length ? allowed[allowed.length - 1] : null;
}

// The registry is a Map from a package's name to its published versions, in any order.
function resolve(registry, requests) {
  return requests.map(({ name, range }) => {
    if (!registry.has(name)) throw new RangeError(`unknown package: ${name}`);
    return { name, version: maxSatisfying(registry.get(name), range) };
  });
}

module.exports = { maxSatisfying, resolve };
