// As much of `Buffer` as it takes to print what a file or a socket gave.
"use strict";

function checkEncoding(encoding) {
  if (/^utf-?8$/i.test(encoding ?? "utf8")) return;
  throw new TypeError(`The encoding ${encoding} is not available here. There is only utf8`);
}

class Buffer extends Uint8Array {
  static from(data, encoding) {
    checkEncoding(encoding);
    return new Buffer(typeof data === "string" ? host.encode(data) : data);
  }

  static alloc = (size) => new Buffer(size);
  static isBuffer = (value) => value instanceof Buffer;
  static byteLength = (data) => Buffer.from(data).length;

  static concat(parts) {
    const whole = new Buffer(parts.reduce((length, part) => length + part.length, 0));
    parts.reduce((at, part) => (whole.set(part, at), at + part.length), 0);
    return whole;
  }

  toString(encoding, start, end) {
    checkEncoding(encoding);
    return host.decode(this.subarray(start, end));
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    const shown = Array.from(this.subarray(0, 50), (byte) => byte.toString(16).padStart(2, "0"));
    const more = this.length - shown.length;
    return `<Buffer ${shown.join(" ")}${more ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : ""}>`;
  }
}

module.exports = { Buffer };
