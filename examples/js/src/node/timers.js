// Timeouts, intervals and immediates. Each is one handle of the loop's.
"use strict";

const { checkFunction } = require("./errors");

const LONGEST_DELAY = 2 ** 31 - 1;

/** The timers that a script has turned into numbers. */
const byNumber = new Map();

/** Node counts timers in whole milliseconds. */
const now = () => Math.floor(host.now());

class Timeout {
  /** It is undefined once the timer has fired for the last time, or is cleared. */
  #handle;
  #run;
  #subject;
  #delay;
  #repeats;
  #isReferenced = true;
  #isCleared = false;
  #starts = 0;
  #number;

  constructor(run, subject, delay, repeats) {
    const wanted = Number(delay);
    if (wanted > LONGEST_DELAY) host.print(2, `Warning: a delay of ${wanted} ms is too long, and becomes 1 ms.\n`);
    this.#delay = wanted >= 1 && wanted <= LONGEST_DELAY ? Math.trunc(wanted) : 1;
    [this.#run, this.#subject, this.#repeats] = [run, subject, repeats];
    this.refresh();
  }

  #fire() {
    const [began, starts] = [now(), this.#starts];
    try {
      this.#run.call(this);
    } finally {
      if (this.#isCleared) {
        // The callback has closed the handle.
      } else if (this.#repeats) {
        // libuv would have done this before the callback, and Node does it after.
        host.restart(this.#handle, began + this.#delay);
      } else if (starts === this.#starts) {
        host.close(this.#handle);
        this.#handle = undefined;
      }
    }
  }

  refresh() {
    if (this.#isCleared) return this;
    this.#starts++;
    if (this.#handle !== undefined) {
      host.restart(this.#handle, now() + this.#delay);
    } else {
      this.#handle = host.timer(() => this.#fire(), this.#subject, now() + this.#delay, this.#delay);
      if (!this.#isReferenced) host.setRef(this.#handle, false);
    }
    return this;
  }

  close() {
    if (this.#handle !== undefined) host.close(this.#handle, "Clear the timer.");
    [this.#handle, this.#isCleared] = [undefined, true];
    byNumber.delete(String(this.#number));
    return this;
  }

  #setRef(isReferenced) {
    this.#isReferenced = isReferenced;
    if (this.#handle !== undefined) host.setRef(this.#handle, isReferenced);
    return this;
  }

  ref() {
    return this.#setRef(true);
  }

  unref() {
    return this.#setRef(false);
  }

  hasRef() {
    return this.#isReferenced;
  }

  [Symbol.toPrimitive]() {
    this.#number ??= ++Timeout.#lastNumber;
    byNumber.set(String(this.#number), this);
    return this.#number;
  }

  static #lastNumber = 0;
}

class Immediate {
  /** It is undefined once it has begun to run, or is cleared. */
  #handle;
  #isReferenced = true;

  constructor(run, subject) {
    this.#handle = host.immediate(() => {
      this.#handle = undefined;
      run.call(this);
    }, subject);
  }

  static clear(immediate) {
    if (immediate.#handle !== undefined) host.close(immediate.#handle, "Clear the immediate.");
    immediate.#handle = undefined;
  }

  #setRef(isReferenced) {
    this.#isReferenced = isReferenced;
    if (this.#handle !== undefined) host.setRef(this.#handle, isReferenced);
    return this;
  }

  ref() {
    return this.#setRef(true);
  }

  unref() {
    return this.#setRef(false);
  }

  hasRef() {
    return this.#isReferenced && this.#handle !== undefined;
  }
}

function withArguments(callback, args) {
  checkFunction(callback);
  return function () {
    callback.apply(this, args);
  };
}

function clearTimeout(timer) {
  (timer instanceof Timeout ? timer : byNumber.get(String(timer)))?.close();
}

const globals = {
  setTimeout: (callback, delay, ...args) =>
    new Timeout(withArguments(callback, args), callback, delay, false),
  setInterval: (callback, delay, ...args) =>
    new Timeout(withArguments(callback, args), callback, delay, true),
  setImmediate: (callback, ...args) => new Immediate(withArguments(callback, args), callback),
  clearTimeout,
  clearInterval: clearTimeout,
  clearImmediate(immediate) {
    if (immediate instanceof Immediate) Immediate.clear(immediate);
  },
};

module.exports = { globals, Immediate, Timeout };
