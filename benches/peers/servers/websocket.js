// A WebSocket echo server on Node's ws, which sets TCP_NODELAY itself.
const { WebSocketServer } = require('ws');

const [host, port] = process.argv[2].split(':');

const server = new WebSocketServer({ host, port, backlog: 4096 }, () => {
  console.log(`listening on ${host}:${server.address().port}`);
});
server.on('connection', (webSocket, { socket }) => {
  // ws emits all the messages of a read from its own listener, so these make their echoes one write.
  socket.prependListener('data', () => socket.cork());
  socket.on('data', () => socket.uncork());
  webSocket.on('message', (data, binary) => webSocket.send(data, { binary }));
  // The client leaves with a reset.
  webSocket.on('error', () => {});
});
