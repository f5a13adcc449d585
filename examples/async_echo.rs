//! A line echo server written as one future for each connection.

use bpaf::{Parser, positional};
use phaseloop::{Failure, Loop, TcpListener};

fn main() -> Result<(), Failure> {
    let lp = &mut Loop::new()?;
    let address = positional("ADDRESS").fallback("127.0.0.1:7006".to_owned()).run();
    let server = TcpListener::bind(lp, &address, |lp, conn| {
        lp.spawn(async move |task| {
            let mut lines = 0u64;
            while let Some(line) = task.read_line(conn, 4096).await? {
                lines += 1;
                task.write(conn, format!("{line}\n")).await?;
            }
            Ok(task.write(conn, format!("{lines} lines\n")).await?)
        })
    })?;
    println!("listening on {}", server.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}
