async function work() {
  console.log("start");
  await null;
  console.log("after await");
}

setTimeout(() => console.log("timeout"), 50);
setImmediate(() => console.log("immediate"));
Promise.resolve().then(() => console.log("promise"));
process.nextTick(() => console.log("tick"));

work();
console.log("end of script");
