"use strict";

const { partial } = require("./errors");

const counts = new Map();
const stopwatches = new Map();
let indent = "";

function format(args) {
  // Most scripts print only words, and are spared compiling the formatter.
  const isPlain = args.length === 1 && typeof args[0] === "string";
  return isPlain ? args[0] : require("./inspect").format(...args);
}

function print(descriptor, args) {
  const text = format(args);
  host.print(descriptor, `${indent ? indent + text.replaceAll("\n", `\n${indent}`) : text}\n`);
}

const log = (...args) => print(1, args);
const error = (...args) => print(2, args);

function timeLog(label = "default", ...more) {
  if (!stopwatches.has(label)) return error(`Warning: No such label '${label}'`);
  const ms = host.now(true) - stopwatches.get(label);
  log("%s: %s", label, ms < 1000 ? `${Number(ms.toFixed(3))}ms` : `${(ms / 1000).toFixed(3)}s`, ...more);
}

module.exports = partial("console", {
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  dir: (value, options) => log(require("./inspect").inspect(value, options)),
  trace: (...args) => error(Object.assign(new Error(format(args)), { name: "Trace" }).stack),
  assert(holds, ...args) {
    if (!holds) error(`Assertion failed${args.length > 0 ? `: ${format(args)}` : ""}`);
  },
  count(label = "default") {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log(`${label}: ${counts.get(label)}`);
  },
  countReset: (label = "default") => void counts.delete(label),
  group(...args) {
    if (args.length > 0) log(...args);
    indent += "  ";
  },
  groupEnd() {
    indent = indent.slice(2);
  },
  time: (label = "default") => void stopwatches.set(label, host.now(true)),
  timeLog,
  timeEnd(label = "default") {
    timeLog(label);
    stopwatches.delete(label);
  },
});
