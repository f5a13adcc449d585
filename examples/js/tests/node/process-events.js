const EventEmitter = require("events");
const { log } = console;

process.on("unhandledRejection", (reason) => log("unhandled", reason));
process.on("uncaughtException", (error) => log("uncaught", error.message));
process.once("beforeExit", () => setTimeout(() => log("revived"), 1));
process.on("beforeExit", async () => log("before exit", await "cleanup"));
process.on("exit", (code) => {
  log("exit", code);
  setTimeout(() => log("never"));
});

Promise.reject("alone");
const late = Promise.reject("handled in time");
process.nextTick(() => queueMicrotask(() => late.catch(log)));
setImmediate(() => log("immediate"));
setImmediate(() => {
  throw new Error("boom");
});

const emitter = new (class extends EventEmitter {})();
EventEmitter.once(emitter, "go").then(log);
emitter.once("go", (value) => log("listener", value)).emit("go", 1);
emitter.emit("go", 2);
Promise.resolve().then(() => log("a")).then(() => log("b")).then(() => log("c")).then(() => log("d"));
