const net = require("net");

const server = net.createServer((socket) => socket.resume());
server.listen(0, () => {
  console.log("listening");
  const client = net.connect(server.address().port, () => {
    console.log("connected");
    client.on("close", (hadError) => console.log("close", hadError));
    client.destroy();
    setTimeout(() => server.close(() => console.log("server closed")), 40);
    setTimeout(() => console.log("timeout"), 0);
    setImmediate(() => console.log("immediate"));
    process.nextTick(() => console.log("tick"));
  });
});
Promise.resolve().then(() => console.log("microtask"));
