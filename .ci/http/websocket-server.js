// An echo server on the ws package. It begins with a message in two parts and a ping between them, and
// after `bye` and the pong it closes with 4000.

const { once } = require("node:events");
const { WebSocketServer } = require("ws");

const server = new WebSocketServer({ host: "127.0.0.1", port: 0 }, () => {
  console.log(`listening on 127.0.0.1:${server.address().port}`);
});
server.on("connection", (socket) => {
  const pong = once(socket, "pong");
  socket.send("in two ", { fin: false });
  socket.ping("there?");
  socket.send("parts");
  socket.on("message", async (data, binary) => {
    if (String(data) !== "bye") return socket.send(data, { binary });
    socket.close(String((await pong)[0]) === "there?" ? 4000 : 4001);
  });
});
