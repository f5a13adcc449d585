// Reading files. An operation takes as many turns as Node makes trips to its thread pool.
"use strict";

const { Buffer } = require("./buffer");
const { checkFunction, partial } = require("./errors");

const ERRNO = { ENOENT: -2, EIO: -5, EACCES: -13, ENOTDIR: -20, EISDIR: -21 };

function failure(text, call, path) {
  const [code] = text.split(":");
  const known = code === "EISDIR" ? { syscall: "read" } : { syscall: call, path };
  const message = `${text}, ${known.syscall}${known.path ? ` '${path}'` : ""}`;
  return Object.assign(new Error(message), { errno: ERRNO[code], code }, known);
}

function readFileSync(path, options) {
  const bytes = host.readFile(String(path));
  if (typeof bytes === "string") throw failure(bytes, "open", String(path));
  const encoding = typeof options === "string" ? options : options?.encoding;
  return encoding ? Buffer.from(bytes).toString(encoding) : Buffer.from(bytes);
}

function statSync(path) {
  const found = host.stat(String(path));
  if (typeof found === "string") throw failure(found, "stat", String(path));
  return { size: found.size, isFile: () => found.file, isDirectory: () => found.folder };
}

/** Does the work now, and calls back after one trip for each of `calls`, or after one if it fails. */
function later(work, calls, callback, subject, signal) {
  let [result, trips] = [[], calls];
  try {
    result = [null, work()];
  } catch (error) {
    if (!error.syscall) throw error;
    [result, trips] = [[error], calls.slice(0, 1)];
  }
  const finish = () => callback(...(signal?.aborted ? [require("./abort").abortError(signal.reason)] : result));
  const go = ([call, ...rest]) => {
    if (rest.length === 0) host.poll(finish, subject, true);
    else host.poll(() => go(rest), `Node's own ${call} for readFile`, true);
  };
  go(trips);
}

function both(name, work, calls) {
  const withCallback = (...args) => {
    const callback = args.pop();
    checkFunction(callback, "cb");
    later(() => work(...args), calls, callback, callback, args[1]?.signal);
  };
  const withPromise = (...args) =>
    new Promise((resolve, reject) => {
      const settle = (error, value) => (error ? reject(error) : resolve(value));
      later(() => work(...args), calls, settle, `settle ${name}'s promise`, args[1]?.signal);
    });
  return [withCallback, withPromise];
}

const [readFile, promisedReadFile] = both("readFile", readFileSync, ["open", "stat", "read", "close"]);
const [stat, promisedStat] = both("stat", statSync, ["stat"]);

module.exports = partial("fs", {
  readFile,
  readFileSync,
  stat,
  statSync,
  existsSync: (path) => typeof host.stat(String(path)) !== "string",
  promises: partial("fs.promises", { readFile: promisedReadFile, stat: promisedStat }),
});
