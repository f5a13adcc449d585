// Errors with Node's codes and stacks.
"use strict";

const engineStack = Object.getOwnPropertyDescriptor(Error.prototype, "stack");

/** The engine's own account of where `error` was made. */
const backtrace = (error) => (error instanceof Error && engineStack.get.call(error)) || "";

const headline = (error) => Error.prototype.toString.call(error);

Object.defineProperty(Error.prototype, "stack", {
  get() {
    return headline(this) + host.frames(backtrace(this));
  },
  set(value) {
    Object.defineProperty(this, "stack", { value, writable: true, configurable: true });
  },
});

// Error classes call this to hide their constructors, which changes nothing that matters here.
Error.captureStackTrace = () => {};

function coded(Kind, code, message, more) {
  return Object.assign(new Kind(message), { code }, more);
}

function checkFunction(value, name = "callback") {
  if (typeof value === "function") return;
  const { inspect } = require("./inspect");
  const got = value == null ? value : `type ${typeof value} (${inspect(value)})`;
  const message = `The "${name}" argument must be of type function. Received ${got}`;
  throw coded(TypeError, "ERR_INVALID_ARG_TYPE", message);
}

/** Makes a missing function of a module say so, where Node has it and we do not. */
function partial(name, members) {
  const refuse = (key) => () => {
    const known = Object.keys(members).join(", ");
    throw new TypeError(`${name}.${key} is not available here. There are: ${known}`);
  };
  const isProbe = (key) => typeof key === "symbol" || ["then", "default", "__esModule"].includes(key);
  const get = (target, key) => (key in target || isProbe(key) ? target[key] : refuse(key));
  return new Proxy(members, { get });
}

module.exports = { checkFunction, coded, headline, partial };
