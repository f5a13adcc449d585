const { log } = console;
class Point { x = 1; y = [2, { z: { deep: true } }]; }
class Origin extends Point {}
const circle = { name: "c" };
circle.self = circle;
const rejected = Promise.reject(3);
rejected.catch(() => {});

log();
log(1, -0, 2n, null, undefined, true, Symbol("s"), "text", ["it's", 'a "b"', "a\nb"], [], {});
log(Promise.resolve(1), new Promise(() => {}), rejected, Promise.resolve({ a: [1] }));
log(new Point(), Origin, Point, log.call && function named() {}, () => {}, async function later() {});
log(new Map([["a", { b: 1 }]]), new Set([1, "2"]), new Map(), new WeakMap(), /a+/g, new Date(0));
log(circle, Object.create(null), { "a-b": 1, [Symbol("k")]: 2, get g() { return 1; } }, [1, , , 4]);
log([{ status: "fulfilled", value: 1 }, { status: "rejected", reason: "no" }]);
log(Array.from({ length: 7 }, (_, at) => at));
log(Array.from({ length: 120 }, (_, at) => at * at));
log("timers pending idle prepare poll check close tick microtask".split(" "));
log({ first: "a".repeat(30), second: "b".repeat(30), third: { list: [[1, [2]], 3] } });
log({ text: "a long line\n".repeat(8) }, new Uint8Array(3), Buffer.from("hé"), new Number(1));
log("%s is %d%%, %i %f %j %o %O", "it", "42", 1.5, "2.5", { a: 1 }, "s", [1], "more", { b: 2 });
log("%s %s", { a: { b: 1 } }, (function* () {})()[Symbol.toStringTag], (function* () {})());
console.group("group");
console.count();
log("two\nlines");
console.groupEnd();
process.stdout.write("no newline");
log(Object.assign(new TypeError("bad"), { stack: "TypeError: bad", code: 7 }));
