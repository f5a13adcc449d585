// Values as `console.log` shows them.
"use strict";

const { enclose, inColumns } = require("./layout");

const CUSTOM = Symbol.for("nodejs.util.inspect.custom");
const MOST_ITEMS = 100;
const ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f", "\\": "\\\\" };

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function quote(text) {
  const mark = ["'", '"', "`"].find((mark) => !text.includes(mark)) ?? "'";
  const hex = (it) => `\\x${it.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
  const escaped = text.replace(/[\p{Cc}\\]/gu, (it) => ESCAPES[it] ?? hex(it));
  return mark + escaped.replaceAll(mark, `\\${mark}`) + mark;
}

function primitive(value, indent = 0) {
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value !== "string") return Object.is(value, -0) ? "-0" : String(value);
  const isLong = value.length > 16 && value.length > 76 - indent;
  return (isLong ? value.split(/(?<=\n)/) : [value]).map(quote).join(` +\n${" ".repeat(indent + 2)}`);
}

function className(value) {
  for (let at = value; at; at = Object.getPrototypeOf(at)) {
    const made = Object.getOwnPropertyDescriptor(at, "constructor")?.value;
    if (typeof made === "function" && made.name && value instanceof made) return made.name;
  }
}

function functionTitle(value) {
  // Boa keeps no source text for a class. Only its prototype, and a built-in's, cannot be replaced.
  const isFixed = Object.getOwnPropertyDescriptor(value, "prototype")?.writable === false;
  if (isFixed && globalThis[value.name] !== value) {
    const parent = Object.getPrototypeOf(value).name;
    return `[class ${value.name || "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
  }
  return `[${value[Symbol.toStringTag] ?? "Function"}${value.name ? `: ${value.name}` : " (anonymous)"}]`;
}

function errorTitle(error, name, indent) {
  let stack = String(error.stack);
  if (name?.endsWith("Error") && stack.startsWith("Error")) stack = name + stack.slice(5);
  return (stack.includes("\n    at ") ? stack : `[${stack}]`).replaceAll("\n", `\n${" ".repeat(indent)}`);
}

/** What stands for an object that is not shown as a list, or undefined. */
function titleOf(value, name, indent) {
  if (typeof value === "function") return functionTitle(value);
  if (value instanceof Error) return errorTitle(value, name, indent);
  if (value instanceof Date) return isNaN(value) ? "Invalid Date" : value.toISOString();
  if (value instanceof RegExp) return String(value);
  if ([Number, String, Boolean].some((box) => value instanceof box)) {
    return `[${name}: ${primitive(value.valueOf())}]`;
  }
}

const isList = (value) => Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);

function opening(value, name) {
  const size = isList(value) ? value.length : value instanceof Map || value instanceof Set ? value.size : undefined;
  const bracket = isList(value) ? "[" : "{";
  const tag = value[Symbol.toStringTag];
  const tagged = typeof tag === "string" && tag !== name ? `[${tag}] ` : "";
  if (name === undefined) return `[Object: null prototype] ${tagged}${bracket}`;
  if ((name === "Object" || name === "Array") && !tagged) return bracket;
  return `${name}${size === undefined ? "" : `(${size})`} ${tagged}${bracket}`;
}

class Inspection {
  /** The objects that are being shown, outermost first. */
  #path = [];
  #circular = [];
  /** How deep the object was that was opened last. */
  #lastDepth = 0;

  constructor(deepest) {
    this.deepest = deepest;
  }

  show(value) {
    const depth = this.#path.length;
    if (Object(value) !== value) return primitive(value, 2 * depth);
    if (this.#path.includes(value)) {
      if (!this.#circular.includes(value)) this.#circular.push(value);
      return `[Circular *${this.#circular.indexOf(value) + 1}]`;
    }
    if (typeof value[CUSTOM] === "function") {
      const own = value[CUSTOM](this.deepest - depth, {}, inspect);
      if (own !== value) return typeof own === "string" ? own : this.show(own);
    }
    const name = className(value);
    const [title, keys] = [titleOf(value, name, 2 * depth), this.#keys(value)];
    const [open, close] = title ? [`${title} {`, "}"] : [opening(value, name), isList(value) ? "]" : "}"];
    const isOpaque = value instanceof WeakMap || value instanceof WeakSet || host.promiseState(value);
    if (keys.length === 0 && (title || !(isOpaque || value.length || value.size))) return title ?? open + close;
    if (depth > this.deepest) return `[${name ?? "Object: null prototype"}]`;

    this.#path.push(value);
    this.#lastDepth = depth;
    const [items, more] = this.#contents(value);
    const properties = keys.map((key) => this.#property(value, key));
    this.#path.pop();
    const all = [...items, ...more, ...properties];
    if (all.length === 0) return open + close;
    const areNumbers = isList(value) && value.every((it) => ["number", "bigint"].includes(typeof it));
    const isLong = isList(value) && all.length > 6 && properties.length === 0;
    const rows = isLong ? inColumns(items, more, 2 * depth, areNumbers) : all;
    const number = this.#circular.indexOf(value) + 1;
    const shape = { indent: 2 * depth, levels: this.#lastDepth - depth, mustBreak: rows.length < all.length };
    return enclose(number ? `<ref *${number}> ${open}` : open, rows, close, shape);
  }

  #keys(value) {
    const isShown = (key) => {
      if (value instanceof Error && ["cause", "errors"].includes(key)) return true;
      if (value instanceof Error && ["name", "message"].includes(key)) return false;
      const isIndex = typeof key === "string" && /^\d+$/.test(key);
      if (isIndex && (isList(value) || value instanceof String)) return false;
      return Object.prototype.propertyIsEnumerable.call(value, key);
    };
    return Reflect.ownKeys(value).filter(isShown);
  }

  #property(object, key) {
    const { value, get, set, enumerable } = Object.getOwnPropertyDescriptor(object, key);
    const isBare = typeof key === "symbol" || /^[a-z_]\w*$/i.test(key);
    const name = enumerable ? (isBare ? String(key) : quote(key)) : `[${key}]`;
    const accessors = [get && "Getter", set && "Setter"].filter(Boolean).join("/");
    return `${name}: ${accessors ? `[${accessors}]` : this.show(value)}`;
  }

  /** The items that are not properties, and a note about those past the limit. */
  #contents(value) {
    const [state, result] = host.promiseState(value) ?? [];
    if (state === "pending") return [["<pending>"], []];
    if (state) return [[`${state === "rejected" ? "<rejected> " : ""}${this.show(result)}`], []];
    if (value instanceof WeakMap || value instanceof WeakSet) return [["<items unknown>"], []];
    const items = [];
    let left = 0;
    if (value instanceof Map || value instanceof Set) {
      for (const [key, item] of [...value.entries()].slice(0, MOST_ITEMS)) {
        items.push(value instanceof Map ? `${this.show(key)} => ${this.show(item)}` : this.show(item));
      }
      left = value.size - items.length;
    } else if (isList(value)) {
      let at = 0;
      while (at < value.length && items.length < MOST_ITEMS) {
        const first = at;
        while (at < value.length && !(at in value)) at++;
        items.push(at > first ? `<${counted(at - first, "empty item")}>` : this.show(value[at++]));
      }
      left = value.length - at;
    }
    return [items, left > 0 ? [`... ${counted(left, "more item")}`] : []];
  }
}

function inspect(value, { depth = 2 } = {}) {
  return new Inspection(depth ?? Infinity).show(value);
}
inspect.custom = CUSTOM;

const asNumber = (convert) => (it) => primitive(typeof it === "bigint" ? it : convert(it));

const DIRECTIVES = {
  s(it) {
    const isPlain = typeof it === "object" && [undefined, Object.prototype.toString, Array.prototype.toString].includes(it?.toString);
    return isPlain || typeof it === "number" || typeof it === "bigint" ? inspect(it, { depth: 0 }) : String(it);
  },
  d: asNumber(Number),
  i: asNumber(parseInt),
  f: asNumber(parseFloat),
  j: (it) => JSON.stringify(it),
  o: (it) => inspect(it, { depth: 4 }),
  O: (it) => inspect(it),
  c: () => "",
};

function format(...args) {
  const parts = [];
  if (typeof args[0] === "string" && args.length > 1) {
    const fill = (whole, letter) => {
      if (letter === "%") return "%";
      return args.length > 0 ? DIRECTIVES[letter](args.shift()) : whole;
    };
    parts.push(args.shift().replace(/%([sdifjoOc%])/g, fill));
  }
  return [...parts, ...args.map((it) => (typeof it === "string" ? it : inspect(it)))].join(" ");
}

module.exports = { format, inspect };
