const { log } = console;
const cleared = setTimeout(() => log("never"), 40);
clearTimeout(+cleared);
clearImmediate(setImmediate(() => log("never")));
clearTimeout(undefined);
setImmediate((a, b) => log("immediate", a, b), 1, "two");
setTimeout(() => log("never"), 5000).unref();
const kept = setTimeout(() => log("kept"), 600).unref();
log(kept.hasRef(), kept.ref().hasRef());

let beats = 0;
const interval = setInterval(() => {
  log("beat", ++beats);
  if (beats === 3) clearInterval(interval);
}, 100);

const quiet = setTimeout(() => log("quiet"), 90);
setTimeout(() => quiet.refresh(), 60);
setTimeout(() => quiet.refresh(), 350);

let rounds = 0;
setTimeout(function () {
  log("round", ++rounds);
  if (rounds < 2) this.refresh();
}, 250);
