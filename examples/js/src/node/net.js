// Servers and clients that connect to each other within the script. Each event comes from the same
// queue as in Node: a tick, or the poll, pending or close phase.
"use strict";

const { Buffer } = require("./buffer");
const { coded, partial } = require("./errors");
const EventEmitter = require("./events");

const LOCAL = ["localhost", "127.0.0.1", "::1", "0.0.0.0", "::"];
/** About what Linux takes at once on loopback. A write past it has to wait. */
const SYSTEM_BUFFER = 2 << 20;
const listening = new Map();
let lastFreePort = 40000;

/** Takes `(port, host, callback)` or `({ port, host }, callback)`, with any part left out. */
function addressOf(args) {
  const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
  const { port, host } = Object(args[0]) === args[0] ? args[0] : { port: args[0], host: args[1] };
  const name = typeof host === "string" ? host : undefined;
  if (name && !LOCAL.includes(name)) {
    throw new Error(`Cannot reach ${name}: here a script can connect only to its own servers`);
  }
  return { port: Number(port ?? 0), name, callback };
}

/** The streams stay open until both sides have left, so that each side sees a clean end. */
function leave(link, handle) {
  host.release(handle);
  if (--link.open === 0) link.ends.forEach((end) => host.close(end));
}

class Socket extends EventEmitter {
  #handle;
  /** What was asked for before the connection was there. */
  #postponed = [];
  /** Chunks that have not been emitted. `null` is the end. */
  #unread = [];
  /** It is undefined until the script either listens for data or pauses. */
  #isFlowing;
  #encoding;
  #allowHalfOpen;
  #openSides = 2;
  #hasPeerEnded = false;
  #unsentWrites = 0;
  #onDestroy;
  /** Both ends of the connection, and how many of them are not destroyed. */
  #link;
  #side = "client";
  /** A function of the script's, whose line stands for events that have no listener. */
  #anchor;
  connecting = false;
  destroyed = false;
  writableEnded = false;

  constructor({ allowHalfOpen = false } = {}) {
    super();
    this.#allowHalfOpen = allowHalfOpen;
  }

  static accepted(link, options, anchor, onDestroy) {
    const socket = new Socket(options);
    socket.#link = link;
    socket.#side = "server";
    socket.#anchor = anchor;
    socket.#onDestroy = onDestroy;
    socket.#open(link.ends[1]);
    return socket;
  }

  #subject(event, words = `emits '${event}'`) {
    return [`the ${this.#side} socket ${words}`, this.listeners(event)[0] ?? this.#anchor];
  }

  connect(...args) {
    const { port, name = "localhost", callback } = addressOf(args);
    if (callback) this.once("connect", callback);
    [this.connecting, this.#anchor] = [true, callback];
    const dial = () => {
      if (this.destroyed) return;
      const server = listening.get(port);
      if (!server) {
        const error = coded(Error, "ECONNREFUSED", `connect ECONNREFUSED 127.0.0.1:${port}`);
        return host.poll(() => this.destroy(error), "the connection is refused");
      }
      this.#link = { ends: host.pair("connection"), open: 2 };
      this.#handle = this.#link.ends[0];
      Server.queue(server, this.#link);
      host.poll(() => this.#connected(), this.#subject("connect"));
    };
    if (name === "localhost") host.poll(dial, "Node's own lookup of localhost");
    else host.tick(dial, "Node's own connect");
    return this;
  }

  #connected() {
    if (this.destroyed) return;
    this.connecting = false;
    this.#open(this.#handle);
    this.#postponed.splice(0).forEach((action) => action());
    this.emit("connect");
    this.emit("ready");
  }

  #open(handle) {
    this.#handle = handle;
    const onData = (bytes) => {
      host.enters(this.#subject("data"));
      this.#unread.push(Buffer.from(bytes));
      this.#flow();
    };
    const onEnd = () => {
      host.enters(this.#subject("end", "reads the end of its input"));
      this.#unread.push(null);
      this.#flow();
    };
    host.read(handle, onData, onEnd);
  }

  #flow() {
    while (this.#isFlowing && this.#unread[0] && !this.destroyed) {
      const chunk = this.#unread.shift();
      this.emit("data", this.#encoding ? chunk.toString(this.#encoding) : chunk);
    }
    if (this.#unread[0] !== null) return;
    this.#unread.shift();
    host.tick(() => {
      if (this.destroyed) return;
      this.#hasPeerEnded = true;
      this.emit("end");
      if (!this.#allowHalfOpen && !this.writableEnded) host.tick(() => this.end(), this.#subject("finish", "ends its own side"));
      this.#closeSide();
    }, this.#subject("end"));
  }

  #closeSide() {
    if (--this.#openSides === 0) this.destroy();
  }

  #whenConnected(action) {
    if (this.connecting) this.#postponed.push(action);
    else if (!this.destroyed) action();
  }

  on(event, listener) {
    if (event === "data" && this.#isFlowing === undefined) this.resume();
    return super.on(event, listener);
  }

  addListener(event, listener) {
    return this.on(event, listener);
  }

  once(event, listener) {
    if (event === "data" && this.#isFlowing === undefined) this.resume();
    return super.once(event, listener);
  }

  pause() {
    this.#isFlowing = false;
    return this;
  }

  resume() {
    this.#isFlowing = true;
    if (this.#unread.length > 0) host.tick(() => this.#flow(), "resume reading");
    return this;
  }

  pipe(target) {
    this.on("data", (chunk) => target.write(chunk)).once("end", () => target.end?.());
    return target;
  }

  write(data, ...rest) {
    const callback = rest.find((it) => typeof it === "function");
    const error = this.#refusal();
    if (error) {
      if (callback) host.tick(() => callback(error), callback);
      this.destroy(error);
      return false;
    }
    this.#whenConnected(() => {
      const isTaken = host.write(this.#handle, Buffer.from(data)) <= SYSTEM_BUFFER;
      if (!isTaken) this.#awaitDrain(callback);
      else if (callback) host.tick(() => callback(null), callback);
    });
    return this.#unsentWrites === 0;
  }

  #refusal() {
    if (this.writableEnded && this.#hasPeerEnded && !this.#allowHalfOpen) {
      return coded(Error, "EPIPE", "This socket has been ended by the other party");
    }
    if (this.writableEnded) return coded(Error, "ERR_STREAM_WRITE_AFTER_END", "write after end");
    if (this.destroyed) {
      return coded(Error, "ERR_STREAM_DESTROYED", "Cannot call write after a stream was destroyed");
    }
  }

  #awaitDrain(callback) {
    this.#unsentWrites++;
    const onSent = () => {
      if (--this.#unsentWrites === 0 && !this.writableEnded && !this.destroyed) this.emit("drain");
      callback?.(null);
    };
    host.whenSent(this.#handle, onSent, this.#subject("drain", "has sent a large write"));
  }

  end(...args) {
    if (typeof args.at(-1) === "function") this.once("finish", args.pop());
    if (args[0] != null) this.write(args[0]);
    if (this.writableEnded) return this;
    this.writableEnded = true;
    const finish = () => {
      this.emit("finish");
      this.#closeSide();
    };
    const onShutDown = () => this.destroyed || host.tick(finish, this.#subject("finish"));
    this.#whenConnected(() => host.shutDown(this.#handle, onShutDown, this.#subject("finish", "has ended its side")));
    return this;
  }

  destroy(error) {
    if (this.destroyed) return this;
    [this.destroyed, this.connecting] = [true, false];
    if (this.#link) leave(this.#link, this.#handle);
    host.closePhase(() => this.emit("close", Boolean(error)), this.#subject("close"));
    if (error) host.tick(() => this.emit("error", error), this.#subject("error"));
    this.#onDestroy?.();
    return this;
  }

  setEncoding(encoding) {
    this.#encoding = encoding;
    return this;
  }

  setNoDelay() {
    return this;
  }

  ref() {
    this.#whenConnected(() => host.setRef(this.#handle, true));
    return this;
  }

  unref() {
    this.#whenConnected(() => host.setRef(this.#handle, false));
    return this;
  }
}

class Server extends EventEmitter {
  #handle;
  #port;
  #options;
  #connections = 0;
  #backlog = [];
  #isReferenced = true;

  constructor(...args) {
    super();
    if (typeof args.at(-1) === "function") this.on("connection", args.pop());
    this.#options = args[0];
  }

  static queue(server, link) {
    if (server.#backlog.push(link) === 1) server.#acceptLater();
  }

  /** As in libuv, a listener accepts one connection in each turn. */
  #acceptLater() {
    const acceptNext = () => {
      const link = this.#backlog.shift();
      if (this.#backlog.length > 0) this.#acceptLater();
      this.#accept(link);
    };
    host.poll(acceptNext, this.#subject("connection"));
  }

  #accept(link) {
    if (!this.listening) return leave(link, link.ends[1]);
    this.#connections++;
    const onDestroy = () => {
      this.#connections--;
      this.#closeIfDrained();
    };
    const [anchor] = this.listeners("connection");
    this.emit("connection", Socket.accepted(link, this.#options, anchor, onDestroy));
  }

  #subject(event) {
    return [`the server emits '${event}'`, this.listeners(event)[0]];
  }

  get listening() {
    return this.#handle !== undefined;
  }

  listen(...args) {
    const { port, name, callback } = addressOf(args);
    if (callback) this.once("listening", callback);
    const bind = () => {
      if (listening.has(port)) {
        const error = coded(Error, "EADDRINUSE", `listen EADDRINUSE: address already in use :::${port}`);
        return host.tick(() => this.emit("error", error), this.#subject("error"));
      }
      this.#port = port || ++lastFreePort;
      this.#handle = host.listen("server");
      if (!this.#isReferenced) this.unref();
      listening.set(this.#port, this);
      host.tick(() => this.listening && this.emit("listening"), this.#subject("listening"));
    };
    if (name === "localhost") host.poll(bind, "Node's own lookup of localhost");
    else if (name) host.tick(bind, "Node's own bind");
    else bind();
    return this;
  }

  address() {
    return this.listening ? { address: "::", family: "IPv6", port: this.#port } : null;
  }

  close(callback) {
    if (callback) this.once("close", callback);
    if (this.listening) {
      host.close(this.#handle, "The server stops listening.");
      listening.delete(this.#port);
      this.#handle = undefined;
    }
    this.#closeIfDrained();
    return this;
  }

  #closeIfDrained() {
    if (this.listening || this.#connections > 0) return;
    host.tick(() => this.emit("close"), this.#subject("close"));
  }

  #setRef(isReferenced) {
    this.#isReferenced = isReferenced;
    if (this.listening) host.setRef(this.#handle, isReferenced);
    return this;
  }

  ref() {
    return this.#setRef(true);
  }

  unref() {
    return this.#setRef(false);
  }
}

const connect = (...args) => new Socket(Object(args[0])).connect(...args);

module.exports = partial("net", {
  createServer: (...args) => new Server(...args),
  connect,
  createConnection: connect,
  Server,
  Socket,
});
