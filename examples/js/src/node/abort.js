// As much of `AbortController` as it takes to cancel a timer.
"use strict";

const EventEmitter = require("./events");

function abortError(cause) {
  const error = new Error("The operation was aborted", { cause });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

class AbortSignal {
  #events = new EventEmitter();
  aborted = false;
  reason;

  addEventListener(type, listener) {
    this.#events.on(type, listener);
  }

  removeEventListener(type, listener) {
    this.#events.off(type, listener);
  }

  dispatchEvent(event) {
    this.#events.emit(event.type, event);
  }

  set onabort(listener) {
    this.addEventListener("abort", listener);
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }

  static abort(reason) {
    const controller = new AbortController();
    controller.abort(reason);
    return controller.signal;
  }

  static timeout(delay) {
    const controller = new AbortController();
    const reason = Object.assign(new Error("The operation was aborted due to timeout"), { name: "TimeoutError" });
    require("./timers").globals.setTimeout(() => controller.abort(reason), delay).unref();
    return controller.signal;
  }
}

class AbortController {
  signal = new AbortSignal();

  abort(reason = Object.assign(new Error("This operation was aborted"), { name: "AbortError" })) {
    if (this.signal.aborted) return;
    Object.assign(this.signal, { aborted: true, reason });
    this.signal.dispatchEvent({ type: "abort", target: this.signal });
  }
}

module.exports = { AbortController, AbortSignal, abortError };
