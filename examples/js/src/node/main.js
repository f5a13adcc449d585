// Sets up Node's globals, and gives the host the functions that it calls.
"use strict";

const { checkFunction, headline } = require("./errors");
const { process, announceExit } = require("./process");

const origin = Date.now();
const calendar = Date.now;

Object.assign(globalThis, require("./timers").globals, {
  global: globalThis,
  console: require("./console"),
  process,
  performance: { now: () => host.now(true), timeOrigin: origin },
  queueMicrotask(callback) {
    checkFunction(callback);
    host.microtask(() => callback(), callback);
  },
});
Object.defineProperty(globalThis, "Buffer", { get: () => require("./buffer").Buffer });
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
  return `${prefix} ${text}`;
}

function uncaught(error, source = "uncaughtException") {
  const prefix = source === "uncaughtException" ? "Uncaught" : "Unhandled promise rejection:";
  try {
    return process.emit("uncaughtException", error, source) ? undefined : fail(prefix, error);
  } catch (second) {
    return fail("Uncaught", second);
  }
}

module.exports = {
  main: (path) => require("./modules").load(path),
  uncaught,
  unhandled(promise) {
    const [, reason] = host.promiseState(promise);
    if (!process.emit("unhandledRejection", reason, promise)) {
      return uncaught(reason, "unhandledRejection");
    }
  },
  beforeExit: () => process.emit("beforeExit", process.exitCode ?? 0),
  exit: () => process.exit(),
};
