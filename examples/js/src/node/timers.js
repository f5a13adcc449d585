// Timeouts, intervals and immediates. Each is one handle of the loop's.
"use strict";

const { checkFunction } = require("./errors");

const LONGEST_DELAY = 2 ** 31 - 1;

/** The timers that a script has turned into numbers. */
const byNumber = new Map();

/** Node counts timers in whole milliseconds. */
const now = () => Math.floor(host.now());

/** The loop's handle behind a timeout or an immediate. */
class Slot {
  /** It is undefined when nothing is left to run. */
  handle;
  isReferenced = true;

  setRef(isReferenced) {
    this.isReferenced = isReferenced;
    if (this.handle !== undefined) host.setRef(this.handle, isReferenced);
  }

  close(...remark) {
    if (this.handle !== undefined) host.close(this.handle, ...remark);
    this.handle = undefined;
  }
}

class Timeout {
  #slot = new Slot();
  #run;
  #subject;
  #delay;
  #repeats;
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
        host.restart(this.#slot.handle, began + this.#delay);
      } else if (starts === this.#starts) {
        this.#slot.close();
      }
    }
  }

  refresh() {
    if (this.#isCleared) return this;
    this.#starts++;
    if (this.#slot.handle !== undefined) {
      host.restart(this.#slot.handle, now() + this.#delay);
    } else {
      const due = now() + this.#delay;
      this.#slot.handle = host.timer(() => this.#fire(), this.#subject, due, this.#delay);
      if (!this.#slot.isReferenced) this.#slot.setRef(false);
    }
    return this;
  }

  close() {
    this.#slot.close("Clear the timer.");
    this.#isCleared = true;
    byNumber.delete(String(this.#number));
    return this;
  }

  ref() {
    this.#slot.setRef(true);
    return this;
  }

  unref() {
    this.#slot.setRef(false);
    return this;
  }

  hasRef() {
    return this.#slot.isReferenced;
  }

  [Symbol.toPrimitive]() {
    this.#number ??= ++Timeout.#lastNumber;
    byNumber.set(String(this.#number), this);
    return this.#number;
  }

  static #lastNumber = 0;
}

class Immediate {
  #slot = new Slot();

  constructor(run, subject) {
    this.#slot.handle = host.immediate(() => {
      this.#slot.handle = undefined;
      run.call(this);
    }, subject);
  }

  static clear(immediate) {
    immediate.#slot.close("Clear the immediate.");
  }

  ref() {
    this.#slot.setRef(true);
    return this;
  }

  unref() {
    this.#slot.setRef(false);
    return this;
  }

  hasRef() {
    return this.#slot.isReferenced && this.#slot.handle !== undefined;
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
