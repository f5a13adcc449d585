// websocket-client.js URL [close|overflow]: checks the echoes with Node's own WebSocket, does as it is
// told, and prints how the connection closed.

const assert = require("node:assert");
const { randomBytes } = require("node:crypto");

const [url, then] = process.argv.slice(2);
const messages = ["", "héllo", "x".repeat(126), "y".repeat(70_000), randomBytes(3_000_000)];
const socket = new WebSocket(url);
socket.binaryType = "arraybuffer";
socket.onopen = () => messages.forEach((message) => socket.send(message));
socket.onmessage = ({ data }) => {
  assert.deepStrictEqual(typeof data === "string" ? data : Buffer.from(data), messages.shift());
  if (messages.length > 0) return;
  console.log("echoed");
  if (then === "close") socket.close(4000);
  if (then === "overflow") socket.send(new Uint8Array(2 ** 24 + 1));
};
socket.onclose = ({ code, wasClean }) => console.log(code, wasClean ? "clean" : "cut");
