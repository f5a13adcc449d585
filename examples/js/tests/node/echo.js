const net = require("node:net");
const { log } = console;

const server = net.createServer((socket) => {
  socket.on("data", (chunk) => {
    log("server: data", String(chunk));
    socket.write(chunk, () => log("server: written"));
    setImmediate(() => log("server: immediate"));
  });
  for (const event of ["end", "finish", "close"]) socket.on(event, () => log("server:", event));
  server.close(() => log("listener: close"));
});
server.listen(0, "127.0.0.1", () => {
  const client = net.createConnection({ port: server.address().port, host: "127.0.0.1" });
  client.setEncoding("utf8").write("ping");
  client.on("data", (text) => {
    log("client: data", text);
    client.end();
  });
  for (const event of ["connect", "end", "finish", "close"]) client.on(event, () => log("client:", event));
});
