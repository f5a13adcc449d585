//! `websocket_client URL`: sends each line of standard input as a message, and prints the messages that
//! come, until the server closes.

use bpaf::{Parser, positional};
use phaseloop::http::WebSocket;
use phaseloop::{Failure, Loop, Stream};

fn main() -> Result<(), Failure> {
    let url = positional::<String>("URL").run();
    let lp = &mut Loop::new()?;
    WebSocket::connect(lp, url, |lp, socket| {
        let (socket, input) = (socket?, Stream::stdin(lp)?);
        input.on_line(lp, 16 * 1024 * 1024, move |lp, line| {
            socket.write(lp, line);
            if socket.is_full(lp) {
                input.pause(lp);
            }
        });
        socket.on_drain(lp, move |lp| input.resume(lp));
        socket.on_message(lp, |_, message| {
            println!("{}", String::from_utf8_lossy(message.as_bytes()))
        });
        socket.on_close(lp, move |lp, close| {
            input.close(lp);
            println!("closed with {}", close?.code);
            Ok(())
        });
        Ok(())
    });
    Ok(lp.run()?)
}
