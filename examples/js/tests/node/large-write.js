const net = require("net");
const { log } = console;

const server = net.createServer((socket) => {
  let received = 0;
  socket.on("data", (chunk) => (received += chunk.length)).on("end", () => log(received));
  server.close();
});
server.listen(0, () => {
  const client = net.connect(server.address().port, () => {
    log(client.write("small"), client.write("x".repeat(8e6)));
    client.once("drain", () => {
      log("drain");
      client.end();
    });
  });
  client.on("close", () => client.write("late", (error) => log(error.code))).resume();
});
