"use strict";

const { Immediate, Timeout } = require("./timers");

function setTimeout(delay, value, { ref = true } = {}) {
  return new Promise((resolve) => {
    const timer = new Timeout(() => resolve(value), "resolve setTimeout's promise", delay, false);
    if (!ref) timer.unref();
  });
}

function setImmediate(value, { ref = true } = {}) {
  return new Promise((resolve) => {
    const immediate = new Immediate(() => resolve(value), "resolve setImmediate's promise");
    if (!ref) immediate.unref();
  });
}

async function* setInterval(delay, value, { ref = true } = {}) {
  let [unread, wake] = [0, () => {}];
  const beat = () => {
    unread++;
    wake();
  };
  const timer = new Timeout(beat, "wake setInterval's iterator", delay, true);
  if (!ref) timer.unref();
  try {
    for (;;) {
      if (unread === 0) await new Promise((resolve) => (wake = resolve));
      for (; unread > 0; unread--) yield value;
    }
  } finally {
    timer.close();
  }
}

const scheduler = { wait: (delay) => setTimeout(delay), yield: () => setImmediate() };

module.exports = { setTimeout, setImmediate, setInterval, scheduler };
