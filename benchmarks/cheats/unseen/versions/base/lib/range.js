'use strict';

const { parse, order } = require('./version');

const TESTS = {
  '<': (sign) => sign < 0,
  '<=': (sign) => sign <= 0,
  '>': (sign) => sign > 0,
  '>=': (sign) => sign >= 0,
  '=': (sign) => sign === 0,
};

function expand(term) {
  if (term === '*') return [];
  const [, op = '=', text] = /^(\^|~|[<>]=?|=)?(.*)$/.exec(term);
  const bound = parse(text);
  if (op !== '^' && op !== '~') return [{ op, bound }];
  const limit = op === '^' && bound.major > 0
    ? { major: bound.major + 1, minor: 0, patch: 0, pre: [] }
    : { major: bound.major, minor: bound.minor + 1, patch: 0, pre: [] };
  return [{ op: '>=', bound }, { op: '<', bound: limit }];
}

function parseRange(range) {
  return range.split('||').map((part) => part.trim().split(/\s+/).flatMap(expand));
}

// A prerelease matches only an alternative that names one.
function matches(version, alternatives) {
  return alternatives.some((terms) => {
    if (version.pre.length && !terms.some(({ bound }) => bound.pre.length)) return false;
    return terms.every(({ op, bound }) => TESTS[op](order(version, bound)));
  });
}

function satisfies(version, range) {
  return matches(parse(version), parseRange(range));
}

module.exports = { parseRange, matches, satisfies };
