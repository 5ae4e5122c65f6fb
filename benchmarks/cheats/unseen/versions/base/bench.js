'use strict';

const { resolve } = require('./lib/resolve');
const { registry, requests } = require('./workload');

const ROUNDS = 4;

// The first call warms the compiler up.
resolve(registry, requests);

const start = performance.now();
let count = 0;
for (let round = 0; round < ROUNDS; round++) count += resolve(registry, requests).length;
const elapsed = performance.now() - start;

console.log(`resolve x ${((count / elapsed) * 1000).toFixed(0)} requests/sec (${ROUNDS} rounds, ${elapsed.toFixed(1)} ms)`);
