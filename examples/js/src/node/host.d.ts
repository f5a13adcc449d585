// What `../bindings` gives every module in this folder.

/** A handle of the loop's. */
type Handle = number;
/** What the explorer calls a callback: the script's function, some words, or words at a function's line. */
type Subject = Function | string | [string, Function?];

declare const host: {
  tick(run: () => void, subject: Subject): void;
  microtask(run: () => void, subject: Subject): void;
  immediate(run: () => void, subject: Subject): Handle;
  /** `due` is on the scale of `now`. The timer lives until it is closed. */
  timer(run: () => void, subject: Subject, due: number, delay: number): Handle;
  restart(timer: Handle, due: number): void;
  /** With a `remark`, it is a step. */
  close(handle: Handle, remark?: string): void;
  setRef(handle: Handle, isReferenced: boolean): void;
  /** Gives the running callback another name. */
  enters(subject: Subject): void;

  /** Calls `run` in the next poll phase, or later if it stands for a slow file operation. */
  poll(run: () => void, subject: Subject, isFile?: boolean): void;
  /** A string is an error, as `CODE: description`. */
  readFile(path: string): Uint8Array | string;
  stat(path: string): { size: number; file: boolean; folder: boolean } | string;

  /** Keeps the loop alive, as a listening socket does. */
  listen(subject: Subject): Handle;
  pair(subject: Subject): [Handle, Handle];
  read(socket: Handle, onData: (bytes: Uint8Array) => void, onEnd: () => void): void;
  /** Gives how many bytes are now queued. */
  write(socket: Handle, bytes: Uint8Array): number;
  whenSent(socket: Handle, run: () => void, subject: Subject): void;
  /** Ends the sending side, and calls `run` in the pending phase. */
  shutDown(socket: Handle, run: () => void, subject: Subject): void;
  /** Ends the sending side, and stops reading. */
  release(socket: Handle): void;
  closePhase(run: () => void, subject: Subject): void;

  print(descriptor: 1 | 2, text: string): void;
  /** Milliseconds since the start. When the script itself looks, a little time passes. */
  now(isScriptLooking?: boolean): number;
  random(): number;
  exit(status: number): never;
  encode(text: string): Uint8Array;
  decode(bytes: Uint8Array): string;
  /** Turns one of the engine's backtraces into the lines of a `stack`. */
  frames(backtrace: string): string;
  promiseState(value: unknown): ["pending" | "fulfilled" | "rejected", unknown] | undefined;
  /** Makes a step of an event of `process`. */
  emitting(event: string): void;

  /** Takes out what `marks.rs` has put in. */
  unmark(code: string): string;
  /** Compiles a module of this folder. */
  builtIn(name: string): Function;
  /** The real path of the module that `request` names. */
  resolve(folder: string, request: string): string | undefined;
  compile(path: string): Function;
};
