"use strict";

const { checkFunction, coded } = require("./errors");

const tables = new WeakMap();

/** The listeners of each event. A list is replaced and never changed, so an `emit` has a snapshot. */
function table(emitter) {
  if (!tables.has(emitter)) tables.set(emitter, new Map());
  return tables.get(emitter);
}

const entries = (emitter, event) => table(emitter).get(event) ?? [];

function add(emitter, event, listener, { isOnce = false, isFirst = false }) {
  checkFunction(listener, "listener");
  emitter.emit("newListener", event, listener);
  const [entry, others] = [{ listener, isOnce, isSpent: false }, entries(emitter, event)];
  table(emitter).set(event, isFirst ? [entry, ...others] : [...others, entry]);
  return emitter;
}

function remove(emitter, event, entry) {
  table(emitter).set(event, entries(emitter, event).filter((other) => other !== entry));
  if (entry) emitter.emit("removeListener", event, entry.listener);
}

// A function and not a class, so that `EventEmitter.call(this)` works.
function EventEmitter() {}

Object.assign(EventEmitter.prototype, {
  on(event, listener) {
    return add(this, event, listener, {});
  },
  once(event, listener) {
    return add(this, event, listener, { isOnce: true });
  },
  prependListener(event, listener) {
    return add(this, event, listener, { isFirst: true });
  },
  prependOnceListener(event, listener) {
    return add(this, event, listener, { isOnce: true, isFirst: true });
  },
  off(event, listener) {
    remove(this, event, entries(this, event).findLast((entry) => entry.listener === listener));
    return this;
  },
  removeAllListeners(event) {
    if (event === undefined) table(this).clear();
    else table(this).delete(event);
    return this;
  },
  emit(event, ...args) {
    const due = entries(this, event);
    if (event === "error" && due.length === 0) {
      if (args[0] instanceof Error) throw args[0];
      const shown = require("./inspect").inspect(args[0]);
      throw coded(Error, "ERR_UNHANDLED_ERROR", `Unhandled error. (${shown})`);
    }
    for (const entry of due) {
      if (entry.isSpent) continue;
      entry.isSpent = entry.isOnce;
      if (entry.isOnce) remove(this, event, entry);
      entry.listener.apply(this, args);
    }
    return due.length > 0;
  },
  listeners(event) {
    return entries(this, event).map((entry) => entry.listener);
  },
  listenerCount(event) {
    return entries(this, event).length;
  },
  eventNames() {
    return [...table(this).keys()].filter((event) => this.listenerCount(event) > 0);
  },
  setMaxListeners() {
    return this;
  },
});
EventEmitter.prototype.addListener = EventEmitter.prototype.on;
EventEmitter.prototype.removeListener = EventEmitter.prototype.off;
EventEmitter.EventEmitter = EventEmitter;

// It is async, as Node's is, which costs its callers two microtasks.
EventEmitter.once = async (emitter, event, { signal } = {}) =>
  new Promise((resolve, reject) => {
    const abort = () => reject(require("./abort").abortError(signal.reason));
    if (signal?.aborted) return abort();
    signal?.addEventListener("abort", abort);
    const onEvent = (...args) => {
      emitter.off("error", onError);
      resolve(args);
    };
    const onError = (error) => {
      emitter.off(event, onEvent);
      reject(error);
    };
    emitter.once(event, onEvent);
    if (event !== "error") emitter.once("error", onError);
  });

module.exports = EventEmitter;
