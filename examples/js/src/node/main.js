// Sets up Node's globals, and gives the host the functions that it calls.
"use strict";

const { checkFunction, headline } = require("./errors");
const { process, announce, announceExit } = require("./process");

const calendar = Date.now;
const engineCode = Function.prototype.toString;
/** Node has these, and a script that misses one has made no mistake. */
const ABSENT = /^(fetch|structuredClone|MessageChannel|URL|TextEncoder|TextDecoder|EventTarget|crypto) is not defined$/;

Object.assign(globalThis, require("./timers").globals, {
  global: globalThis,
  console: require("./console"),
  process,
  performance: { now: () => host.now(true) },
  queueMicrotask(callback) {
    checkFunction(callback);
    host.microtask(() => callback(), callback);
  },
});
// These are compiled only if the script uses them.
const LAZY = { Buffer: "./buffer", AbortController: "./abort", AbortSignal: "./abort" };
for (const [name, path] of Object.entries(LAZY)) {
  const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true });
  Object.defineProperty(globalThis, name, { get: () => require(path)[name], set, configurable: true });
}
Function.prototype.toString = function toString() {
  return host.unmark(engineCode.call(this));
};
Math.random = host.random;
Date.now = function now() {
  // This adds the time that the script's own instructions have taken.
  host.now();
  return calendar();
};

/** Tells the `exit` listeners, and says what the host is to print. */
function fail(prefix, error) {
  try {
    announceExit(1);
  } catch {
    // The first failure is the one to report.
  }
  const text = error instanceof Error ? headline(error) : require("./inspect").inspect(error);
  return `${prefix} ${text}${ABSENT.test(error?.message) ? "\nNode has it, but it is not available here." : ""}`;
}

function uncaught(error, source = "uncaughtException") {
  const prefix = source === "uncaughtException" ? "Uncaught" : "Unhandled promise rejection:";
  try {
    return announce("uncaughtException", error, source) ? undefined : fail(prefix, error);
  } catch (second) {
    return fail("Uncaught", second);
  }
}

module.exports = {
  main: (path) => require("./modules").load(path),
  codeOf: (callback) => engineCode.call(callback),
  uncaught,
  unhandled(promise) {
    const [, reason] = host.promiseState(promise);
    if (!announce("unhandledRejection", reason, promise)) {
      return uncaught(reason, "unhandledRejection");
    }
  },
  beforeExit: () => announce("beforeExit", process.exitCode ?? 0),
  exit: () => process.exit(),
};
