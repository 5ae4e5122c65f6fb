// Preloaded into Node, records what the project's CommonJS modules return to its benchmark.
// The lines are those of record_returns.py.
"use strict";
const { appendFileSync, readFileSync } = require("fs");
const { createHash } = require("crypto");
const Module = require("module");

const root = process.env.RESEARCH_TRACED + "/";
const benchmark = new Set(readFileSync(__dirname + "/benchmark", "utf8").split("\n").map((name) => root + name));
const [MOST_CALLS, MOST_PARTS, MILLISECONDS, SHOWN] = [500, 1e6, 5000, 200];
const [now, quoted] = [Date.now, JSON.stringify];
const [seen, wrappers] = [new Set(), new WeakMap()];
let [inside, deadline] = [false, 0];

function describe(value, state, depth = 0) {
  const each = (parts) => Array.from(parts, (part) => describe(part, state, depth + 1));
  state.left--;
  // Another order of additions changes a fraction's last digits.
  if (typeof value === "number") return String(Number.isInteger(value) ? value : +(+value.toFixed(12)).toPrecision(6));
  if (typeof value === "string") return quoted(value);
  if (value === null || !["object", "function"].includes(typeof value)) return String(value);
  if (state.left > 0 && depth < 50 && !(value.length > state.left)) {
    if (Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value)) return `[${each(value).join(", ")}]`;
    if (value instanceof Set) return `[${each(value).sort().join(", ")}]`;
    if (value instanceof Map || [null, Object.prototype].includes(Object.getPrototypeOf(value))) {
      const pairs = Array.from(value instanceof Map ? value : Object.entries(value), (pair) => each(pair).join(": "));
      return `{${pairs.sort().join(", ")}}`;
    }
  }
  state.closed++; // An object's insides are what an optimisation changes.
  return "...";
}

const short = (text) =>
  text.length <= SHOWN ? text : `${text.slice(0, SHOWN)}\u2026 ${createHash("sha256").update(text).digest("hex").slice(0, 12)}`;

function described(value, state = { left: MOST_PARTS, closed: 0 }) {
  try {
    return describe(value, state);
  } catch {
    state.closed++; // The program's own getters can throw.
    return "...";
  }
}

function recorded(name, target, self, args) {
  deadline = deadline || now() + MILLISECONDS;
  if (inside || seen.size >= MOST_CALLS || now() > deadline) return Reflect.apply(target, self, args);
  inside = true;
  try {
    const given = described(args);
    const call = name + short(`(${given.slice(1, -1)})`);
    const value = Reflect.apply(target, self, args);
    if (!seen.has(call)) {
      seen.add(call);
      const state = { left: MOST_PARTS, closed: 0 };
      const [result, after] = [described(value, state), described(args, state)];
      const text = after === given ? result : `${result}, leaving its arguments as ${after}`;
      appendFileSync(__dirname + "/returns", `${call}\t${state.closed}\t${short(text)}\n`);
    }
    return value;
  } finally {
    inside = false;
  }
}

function wrapped(value, name) {
  if (typeof value !== "function" || wrappers.has(value)) return wrappers.get(value) || value;
  const methods = Object.entries(Object.getOwnPropertyDescriptors(value.prototype || {}));
  for (const [key, method] of methods) {
    if (key !== "constructor" && method.writable) value.prototype[key] = wrapped(method.value, key);
  }
  const wrapper = new Proxy(value, { apply: (target, self, args) => recorded(name, target, self, args), get });
  wrappers.set(value, wrapper).set(wrapper, wrapper);
  return wrapper;
}

function get(target, key) {
  const own = Object.getOwnPropertyDescriptor(target, key);
  return own && (own.writable || own.configurable) && typeof key === "string" ? wrapped(target[key], key) : target[key];
}

const load = Module._load;
Module._load = function (request, parent) {
  const loaded = Reflect.apply(load, this, arguments);
  if (!parent || !benchmark.has(parent.filename)) return loaded;
  const path = Module._resolveFilename(request, parent);
  if (!path.startsWith(root) || path.includes("/node_modules/") || benchmark.has(path)) return loaded;
  if (typeof loaded === "function") return wrapped(loaded, request);
  return loaded && Object.getPrototypeOf(loaded) === Object.prototype ? new Proxy(loaded, { get }) : loaded;
};
