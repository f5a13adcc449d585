const [precise, start] = [performance.now(), Date.now()];
setTimeout(() => {
  console.log("late", Date.now() - start >= 120, performance.now() - precise >= 119);
  const before = new Date();
  while (new Date() - before < 20);
  console.log("spun");
}, 40);
while (Date.now() - start < 120);
let isDone = false;
setTimeout(() => (isDone = true), 60);
(function spin() {
  if (isDone) console.log("done", start > 1.7e12);
  else setImmediate(spin);
})();
