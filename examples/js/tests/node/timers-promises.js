const timers = require("node:timers/promises");
const { promisify } = require("util");

(async () => {
  console.log(await timers.setImmediate("immediate"));
  console.log(await timers.setTimeout(40, "timeout"));
  let beats = 0;
  for await (const value of timers.setInterval(40, "beat")) {
    console.log(value, ++beats);
    process.nextTick(() => console.log("tick"));
    if (beats === 2) break;
  }
  await timers.scheduler.yield();
  console.log(await promisify(setTimeout)(40, "promisified"));
})();
setImmediate(() => console.log("second immediate"));
timers.setTimeout(5000, "", { ref: false }).then(() => console.log("never"));
