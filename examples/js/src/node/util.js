"use strict";

const { checkFunction, partial } = require("./errors");
const { format, inspect } = require("./inspect");
const { globals } = require("./timers");

function promisify(original) {
  checkFunction(original, "original");
  if (original === globals.setTimeout) return require("./timers-promises").setTimeout;
  if (original === globals.setImmediate) return require("./timers-promises").setImmediate;
  return function (...args) {
    return new Promise((resolve, reject) => {
      original.call(this, ...args, (error, value) => (error ? reject(error) : resolve(value)));
    });
  };
}

function inherits(child, parent) {
  Object.setPrototypeOf(child.prototype, parent.prototype);
}

module.exports = partial("util", { format, inherits, inspect, promisify });
