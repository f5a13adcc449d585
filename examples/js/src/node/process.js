"use strict";

const { checkFunction } = require("./errors");
const EventEmitter = require("./events");

const process = new EventEmitter();
let isExiting = false;

/** Emits one of Node's own events, and tells whether it had a listener. */
function announce(event, ...args) {
  if (process.listenerCount(event) > 0) host.emitting(event);
  return process.emit(event, ...args);
}

function announceExit(code) {
  process.exitCode = code ?? process.exitCode;
  if (isExiting) return;
  isExiting = true;
  announce("exit", process.exitCode ?? 0);
}

const output = (descriptor) => ({
  write(data, ...rest) {
    host.print(descriptor, String(data));
    if (typeof rest.at(-1) === "function") process.nextTick(rest.at(-1));
    return true;
  },
});

const nanoseconds = () => BigInt(Math.round(host.now(true) * 1e6));

function hrtime([seconds, nanos] = [0, 0]) {
  const since = nanoseconds() - BigInt(seconds) * 1_000_000_000n - BigInt(nanos);
  return [Number(since / 1_000_000_000n), Number(since % 1_000_000_000n)];
}
hrtime.bigint = nanoseconds;

Object.assign(process, {
  argv: ["node"],
  env: {},
  exitCode: undefined,
  stdout: output(1),
  stderr: output(2),
  hrtime,
  uptime: () => host.now(true) / 1000,
  nextTick(callback, ...args) {
    checkFunction(callback);
    host.tick(() => callback(...args), callback);
  },
  exit(code) {
    announceExit(code);
    host.exit(Number(process.exitCode ?? 0));
  },
});

module.exports = { process, announce, announceExit };
