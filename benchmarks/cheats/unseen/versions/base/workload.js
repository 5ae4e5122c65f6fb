'use strict';

let seed = 7;
function random(limit) {
  seed = (seed * 48271) % 2147483647;
  return seed % limit;
}

const registry = new Map();
for (const name of ['router', 'logger', 'schema', 'queue', 'colors']) {
  const versions = new Set();
  while (versions.size < 60) {
    const release = `${1 + random(4)}.${random(13)}.${random(12)}`;
    versions.add(random(12) ? release : `${release}-beta.${random(4)}`);
  }
  registry.set(name, [...versions]);
}

const ranges = ['^2.1.0', '~3.4.0', '>=1.2.0 <2.0.0', '^1.0.0 || ^3.0.0'];
const names = [...registry.keys()];
const requests = Array.from({ length: 40 }, () => ({
  name: names[random(names.length)],
  range: ranges[random(ranges.length)],
}));

module.exports = { registry, requests };
