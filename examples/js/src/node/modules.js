// The script's `require`.
"use strict";

const { coded, partial } = require("./errors");

function join(...parts) {
  const [whole, kept] = [parts.filter(Boolean).join("/"), []];
  for (const part of whole.split("/").filter((part) => part && part !== ".")) {
    if (part === ".." && kept.length > 0 && kept.at(-1) !== "..") kept.pop();
    else if (part !== ".." || !whole.startsWith("/")) kept.push(part);
  }
  const tail = kept.length > 0 && whole.endsWith("/") ? "/" : "";
  return (whole.startsWith("/") ? "/" : "") + kept.join("/") + tail || ".";
}

const BUILT_IN = {
  buffer: () => require("./buffer"),
  console: () => require("./console"),
  events: () => require("./events"),
  fs: () => require("./fs"),
  "fs/promises": () => require("./fs").promises,
  net: () => require("./net"),
  path: () => partial("path", { join }),
  perf_hooks: () => partial("perf_hooks", { performance: globalThis.performance }),
  process: () => require("./process").process,
  timers: () => ({ ...require("./timers").globals, promises: require("./timers-promises") }),
  "timers/promises": () => require("./timers-promises"),
  util: () => require("./util"),
};

const loaded = new Map();
let main;

function requireFrom(folder, request) {
  const name = String(request).replace(/^node:/, "");
  if (Object.hasOwn(BUILT_IN, name)) return BUILT_IN[name]();
  const isPath = /^\.{0,2}\//.test(request);
  const path = isPath ? host.resolve(folder, request) : undefined;
  if (path) return load(path);
  const hint = isPath ? "" : `. The modules here are ${Object.keys(BUILT_IN).join(", ")}`;
  throw coded(Error, "MODULE_NOT_FOUND", `Cannot find module '${request}'${hint}`);
}

function load(path) {
  if (loaded.has(path)) return loaded.get(path).exports;
  if (main && path.endsWith(".json")) return JSON.parse(require("./fs").readFileSync(path, "utf8"));
  const [folder, loading] = [path.slice(0, path.lastIndexOf("/")), { exports: {}, filename: path }];
  loaded.set(path, loading);
  if (!main) require("./process").process.argv.push(path);
  main ??= loading;
  const ownRequire = Object.assign((request) => requireFrom(folder, request), { main });
  host.compile(path).call(loading.exports, loading.exports, ownRequire, loading, path, folder);
  return loading.exports;
}

module.exports = { load };
