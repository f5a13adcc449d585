"use strict"
class A { static s = 1; #p = 2; constructor(){ this.q = new.target.name } get p(){ return this.#p } m(){ return #p in this } }
class B extends A { constructor(){ super(); super.m(); super.x = 1 } async *g(){ yield; yield 1; yield* [2]; const z = yield; return super.m() } }
const tag = (s) => s[0], o = { a: 1, f() { return this.a } }
let [x, y = 2] = [1], { a } = o, t = tag`a${x}
b`, u = `é${`n${x}`}`, re = /[/]\//g, big = 1n, n = null, arr = [...[1, 2]], fn = () => {}
;[x, y] = [y, x]
x++
--y
x ||= 3; delete o.zz; void 0, typeof x
o?.f?.(); o["f"](); new B; new B().p; (0, o.f).call(o)
label: for (let i = 0, j = 1; i < 2; i++) { if (i) continue label; else x += i ? 1 : 2 }
for (var k in o) ; for (const v of [1]) x = v
do x--; while (x > 0)
switch (x) { case 0: x = () => 1; break }
x = function () {}
x = async y => { await y }
x = y => y + 1
x = class {}
x = { __proto__: null }
if (!(x instanceof Object)) console.log(t, u, re.flags, big, n, arr, fn.name, a, (x), -y, x.a ?? 1, "a" in x)
try { throw{a:1} } catch (e) { console.log(e) }
(function(){return"x"})(), (() => ({}))()
console.log(1 /2, this, 0.5, 'it\'s', [,].length)
let w = arr[arr[0]]; w = ++arr[0]; w = new o.constructor(1); w = o.f()[0]; w = tag`x`[0]; w = o?.[a]; w = (async () => { await arr[0]; await o?.f(); await o.a; await tag`z` })
console.log(w.name)
console.log(String(function g() { return 1 + 1 }), require("path").join("/a/", "../b", "./c/"))
var last; for (last = 0; last < 2e5; last++) {}
for (let i = 0; i <= last; ++i);
console.log(last)
