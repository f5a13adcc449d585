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
}, 40);
