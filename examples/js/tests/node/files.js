const fs = require("fs");
const path = require("path");

fs.readFile(__filename, "utf8", (error, text) => {
  console.log(error, text.slice(0, 8));
  setTimeout(async () => {
    console.log("timeout");
    const bytes = await fs.promises.readFile(path.join(__dirname, "files.js"));
    console.log(bytes.subarray(0, 3), bytes.toString().length === text.length);
    setTimeout(() => console.log("timeout after await"), 0);
    setImmediate(() => console.log("immediate after await"));
    await require("timers/promises").setTimeout(40);
    await require("fs/promises").readFile("missing").catch((error) => console.log(error.code));
    fs.readFile("missing", (error) => console.log(error.message));
  }, 0);
  setImmediate(() => console.log("immediate"));
  Promise.resolve().then(() => console.log("microtask"));
  process.nextTick(() => console.log("tick"));
});
setImmediate(() => console.log("first immediate"));
