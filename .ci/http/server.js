// An upstream with each kind of response framing.
const server = require('http').createServer((request, response) => {
  switch (request.url) {
    case '/echo': return request.pipe(response);
    case '/port': return response.end(String(request.socket.remotePort));
    case '/headers': return response.end(JSON.stringify(request.headers));
    case '/until-close': return request.socket.end('HTTP/1.0 200 OK\r\n\r\nto the end');
    case '/empty': return response.writeHead(204).end();
    case '/switch': return request.socket.end('HTTP/1.1 101 Switching Protocols\r\n\r\n');
    case '/hints': return response.writeEarlyHints({ link: '</a.css>; rel=preload' });
    case '/accept': {
      let length = 0;
      request.on('data', (piece) => { length += piece.length; }).on('end', () => console.log(length));
      return response.writeHead(202).end();
    }
    case '/poll':
      console.log('polling');
      return response.on('close', () => console.log('left'));
    case '/hang': return console.log('hanging');
    case '/slow':
      console.log('slow');
      return setTimeout(() => response.end('slow'), 300);
    default:
      response.writeProcessing();
      response.write('one ');
      response.addTrailers({ checksum: '7' });
      response.end('two');
  }
});
server.listen(0, '127.0.0.1', () => console.log(`listening on 127.0.0.1:${server.address().port}`));
