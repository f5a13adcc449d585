const { setTimeout: sleep, setImmediate: soon } = require("timers/promises");
const { log } = console;

const controller = new AbortController();
controller.signal.addEventListener("abort", () => log("abort", controller.signal.aborted));
sleep(5000, "never", { signal: controller.signal }).then(log, (error) => log(error.name, error.code));
soon("soon", { signal: controller.signal }).then(log);
setTimeout(() => {
  controller.abort();
  let chain = Promise.resolve();
  for (const round of [1, 2, 3, 4, 5, 6, 7]) chain = chain.then(() => log("round", round));
}, 300);

const report = (error) => log(error.name);
setTimeout(async () => {
  await require("fs").promises.readFile(__filename, { signal: AbortSignal.abort() }).catch(report);
  await require("events").once(process, "never", { signal: AbortSignal.abort() }).catch(report);
  const beats = require("timers/promises").setInterval(100, "beat", { signal: AbortSignal.timeout(250) });
  await (async () => { for await (const beat of beats) log(await sleep(120, beat)); })().catch(report);
}, 600);
