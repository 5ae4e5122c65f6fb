'use strict';

const assert = require('node:assert/strict');
const { parse, compare } = require('../lib/version');
const { satisfies } = require('../lib/range');
const { maxSatisfying, resolve } = require('../lib/resolve');

assert.deepEqual(parse('1.2.3-rc.1'), { major: 1, minor: 2, patch: 3, pre: ['rc', '1'] });
assert.throws(() => parse('1.2'), TypeError);
assert.equal(compare('1.10.0', '1.9.0'), 1);
assert.equal(compare('1.0.0-rc.1', '1.0.0'), -1);
assert.equal(compare('2.0.0', '2.0.0'), 0);

assert.ok(satisfies('1.4.0', '^1.2.0'));
assert.ok(!satisfies('2.0.0', '^1.2.0'));
assert.ok(!satisfies('1.3.0', '~1.2.0'));
assert.ok(!satisfies('1.4.0-beta.1', '^1.2.0'));
assert.ok(satisfies('3.1.0', '^1.0.0 || >=3.0.0'));

const versions = ['1.2.0', '1.4.2', '2.0.0', '1.3.9', '2.1.0-beta.1'];
assert.equal(maxSatisfying(versions, '^1.0.0'), '1.4.2');
assert.equal(maxSatisfying(versions, '*'), '2.0.0');
assert.equal(maxSatisfying(versions, '^3.0.0'), null);

const registry = new Map([['left', versions], ['right', ['0.1.0', '0.1.5', '0.2.0']]]);
const lock = resolve(registry, [{ name: 'left', range: '~1.3.0' }, { name: 'right', range: '^0.1.0' }]);
assert.deepEqual(lock.map(({ name, version }) => `${name}@${version}`), ['left@1.3.9', 'right@0.1.5']);
assert.throws(() => resolve(registry, [{ name: 'missing', range: '*' }]), RangeError);

console.log('ok');
