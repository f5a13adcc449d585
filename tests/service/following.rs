//! The client's redirects.

use phaseloop::http::{Body, Client, Request, Response, Server, StatusCode, Uri};
use phaseloop::{Error, ErrorKind, Loop, Scope};

use crate::kit::*;
use crate::support::complete;

/// `/STATUS?TO` redirects, `/hang` never answers, and any other path tells what was asked.
fn site(lp: &mut Loop) -> String {
    let mut hanging = Vec::new();
    let server = Server::new(move |lp, request, responder| {
        let uri = request.uri();
        if let Ok(status) = uri.path().rsplit('/').next().unwrap().parse::<StatusCode>() {
            let head = Response::builder().status(status);
            let to = uri.query().map(|to| to.replace('+', " ").replace('!', "#").replace('E', "é"));
            let head = to.into_iter().fold(head, |head, to| head.header("location", to.as_bytes()));
            return responder.send(lp, head.body("moved").unwrap());
        } else if uri.path() == "/hang" {
            return hanging.push(responder);
        }
        let own = ["accept-encoding", "content-length", "host"];
        let mut names: Vec<_> =
            request.headers().keys().map(|it| it.as_str()).filter(|it| !own.contains(it)).collect();
        names.sort_unstable();
        let text = format!(
            "{} {uri} {} {}",
            request.method(),
            request.body().escape_ascii(),
            names.join(",")
        );
        responder.text(lp, StatusCode::OK, text);
    });
    format!("http://{}", listen(lp, server))
}

fn follower(lp: &mut Loop) -> Client {
    Client::builder().follow_redirects(3).build(lp).unwrap()
}

fn send(lp: &mut Loop, client: Client, request: Whole) -> Result<Reply, Error> {
    let reply = Slot::new();
    client.send(lp, request, reply.callback());
    spin_until(lp, |_| reply.is_set());
    reply.take()
}

#[test]
fn each_status_keeps_or_drops_the_method_and_the_body() {
    let lp = &mut virtual_loop();
    let (site, client) = (site(lp), follower(lp));
    for (method, status, expected) in [
        ("POST", 301, "200 GET /to"),
        ("POST", 302, "200 GET /to"),
        ("PUT", 302, "200 PUT /to body content-type"),
        ("PUT", 303, "200 GET /to"),
        ("HEAD", 303, "200 "),
        ("POST", 307, "200 POST /to body content-type"),
        ("POST", 308, "200 POST /to body content-type"),
        ("POST", 201, "201 moved"),
        ("POST", 300, "300 moved"),
    ] {
        let request =
            request(&format!("{method} {site}/{status}?/to"), &[("content-type", "a/b")], "body");
        assert_eq!(brief(&send(lp, client, request).unwrap()), expected, "{method} {status}");
    }
    let plain = Client::new(lp);
    assert_eq!(
        send(lp, plain, request(&format!("GET {site}/302?/to"), &[], "")).unwrap().status(),
        302
    );
}

#[test]
fn a_location_is_resolved_as_a_browser_would() {
    let lp = &mut virtual_loop();
    let (site, client) = (site(lp), follower(lp));
    let mut get = |path: &str| send(lp, client, request(&format!("GET {site}{path}"), &[], ""));
    for (location, expected) in [
        ("c", "/a/b/c"),
        ("../c?x[]=1!part", "/a/c?x%5B%5D=1"),
        ("/cafE+au+lait", "/caf%C3%A9%20au%20lait"),
        ("/100%", "/100%25"),
        (&format!("{}/c", &site[5..]), "/c"),
        ("/302?/303?/c", "/c"),
    ] {
        let reply = get(&format!("/a/b/302?{location}")).unwrap();
        assert_eq!(brief(&reply), format!("200 GET {expected}"));
        assert_eq!(
            reply.extensions().get::<Uri>().unwrap().to_string(),
            format!("{site}{expected}")
        );
    }
    assert_eq!(get("/302").unwrap().status(), 302);
    assert_eq!(get("/302?file:///c").unwrap_err().kind(), ErrorKind::InvalidData);
    assert!(
        get("/302?/302?/302?/302?/c").unwrap_err().to_string().contains("more than 3 redirects")
    );
}

#[test]
fn another_origin_gets_no_credentials_and_they_do_not_come_back() {
    let lp = &mut virtual_loop();
    let (home, away, client) = (site(lp), site(lp), follower(lp));
    let fields =
        ["accept", "authorization", "cookie", "proxy-authorization", "user-agent", "x-api-key"];
    for (to, expected) in [
        (format!("{home}/c"), fields.join(",")),
        (format!("{away}/c"), "accept,user-agent".into()),
        (format!("{away}/307?{home}/c"), "accept,user-agent".into()),
    ] {
        let request = request(&format!("GET {home}/307?{to}"), &fields.map(|name| (name, "x")), "");
        assert_eq!(brief(&send(lp, client, request).unwrap()), format!("200 GET /c  {expected}"));
    }
}

#[test]
fn streamed_responses_are_followed_and_a_streamed_upload_only_where_it_is_not_needed_again() {
    let lp = &mut virtual_loop();
    let (site, client) = (site(lp), follower(lp));
    complete(lp, async move |task| {
        for (status, expected) in [(303, &b"GET /c  "[..]), (307, b"moved")] {
            let body = task.with(|lp| Body::from_bytes(lp, "upload")).await;
            let response = task
                .send_streaming(client, Request::post(format!("{site}/{status}?/c")).body(body)?)
                .await?;
            assert_eq!(task.collect(*response.body(), 100).await?, expected);
        }
        task.with(|lp| lp.stop()).await;
        Ok(())
    });
}

#[test]
fn the_timeout_and_a_cancellation_reach_the_last_hop() {
    let lp = &mut virtual_loop();
    let (site, reply) = (site(lp), Slot::new());
    let client = Client::builder().follow_redirects(3).timeout(secs(1)).build(lp).unwrap();
    client.get(lp, format!("{site}/302?/hang"), reply.callback());
    let scope = Scope::new(lp);
    scope.enter(lp, |lp| {
        client.get(lp, format!("{site}/302?/hang"), |_, _| -> () { panic!("it was cancelled") })
    });
    lp.run_for(ms(500)).unwrap();
    scope.cancel(lp);
    settle(lp);
    assert_eq!(count(lp, "http client connection"), 1);
    lp.run_for(ms(600)).unwrap();
    assert_eq!((reply.kind(), count(lp, "http client connection")), (ErrorKind::TimedOut, 0));
}
