//! `fetch ROOTS METHOD URL [METHOD URL]...`: sends each request in turn on one client, with
//! standard input as the body of a POST, and prints each status, length and body.

use std::io::{self, Read, Write};

use bpaf::{Parser, construct, positional};
use phaseloop::http::{Client, Request};
use phaseloop::tls::Connector;
use phaseloop::{Failure, Loop};

fn main() -> Result<(), Failure> {
    let roots = positional::<String>("ROOTS.pem");
    let (method, url) = (positional::<String>("METHOD"), positional::<String>("URL"));
    let requests = construct!(method, url).many();
    let (roots, requests) = construct!(roots, requests).run();
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let lp = &mut Loop::new()?;
    let settings = Client::builder().tls(Connector::from_roots_pem(std::fs::read(roots)?)?);
    #[cfg(feature = "redirects")]
    let settings = settings.follow_redirects(10);
    let client = settings.build(lp)?;
    for (method, url) in requests {
        let body = if method == "POST" { &input[..] } else { &[] };
        let request = Request::builder().method(&*method).uri(url).body(body)?;
        client.send(lp, request, |_, response| {
            let response = response?;
            println!("{} {}", response.status().as_u16(), response.body().len());
            Ok(io::stdout().write_all(response.body())?)
        });
        lp.run()?;
    }
    Ok(())
}
