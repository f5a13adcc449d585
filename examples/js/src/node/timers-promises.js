"use strict";

const { abortError } = require("./abort");
const { Immediate, Timeout } = require("./timers");

/** `start` takes the function that resolves the promise, and gives a handle and a way to clear it. */
function wait(start, { ref = true, signal } = {}) {
  if (signal?.aborted) return Promise.reject(abortError(signal.reason));
  const { promise, resolve, reject } = Promise.withResolvers();
  const [handle, clear] = start(resolve);
  if (!ref) handle.unref();
  if (!signal) return promise;
  const abort = () => {
    clear();
    reject(abortError(signal.reason));
  };
  signal.addEventListener("abort", abort);
  // Node wraps it like this, which shows in the count of microtasks.
  const forget = () => signal.removeEventListener("abort", abort);
  return new Promise((settle, fail) => promise.then().finally(forget).then(settle, fail));
}

const setTimeout = (delay, value, options) =>
  wait((resolve) => {
    const timer = new Timeout(() => resolve(value), "resolve setTimeout's promise", delay, false);
    return [timer, () => timer.close()];
  }, options);

const setImmediate = (value, options) =>
  wait((resolve) => {
    const immediate = new Immediate(() => resolve(value), "resolve setImmediate's promise");
    return [immediate, () => Immediate.clear(immediate)];
  }, options);

async function* setInterval(delay, value, { ref = true, signal } = {}) {
  let unread = 0;
  let wake;
  const beat = () => {
    unread++;
    wake?.();
  };
  const timer = new Timeout(beat, "wake setInterval's iterator", delay, true);
  if (!ref) timer.unref();
  signal?.addEventListener("abort", () => {
    timer.close();
    wake?.();
  });
  try {
    while (!signal?.aborted) {
      if (unread === 0) await new Promise((resolve) => (wake = resolve));
      for (; unread > 0; unread--) yield value;
    }
    throw abortError(signal.reason);
  } finally {
    timer.close();
  }
}

const scheduler = {
  wait: (delay, options) => setTimeout(delay, undefined, options),
  yield: () => setImmediate(),
};

module.exports = { setTimeout, setImmediate, setInterval, scheduler };
