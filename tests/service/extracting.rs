//! JSON, queries and forms.

use std::collections::BTreeMap;

use phaseloop::http::{self, RequestExt, Router, StatusCode};
use serde::{Deserialize, Serialize};

use crate::kit::*;

#[derive(Debug, Deserialize, Serialize)]
struct Order {
    item: String,
    count: Option<u8>,
    #[serde(default)]
    tags: Vec<String>,
}

fn routes(_: &mut phaseloop::Loop) -> Router {
    let answer = |order: Order| Ok(http::json(StatusCode::CREATED, order)?);
    (Router::new())
        .post("/json", |lp, request, responder| {
            responder.json(lp, StatusCode::CREATED, request.json::<Order>()?);
            Ok(())
        })
        .post_async("/form", async move |_, request| answer(request.form()?))
        .get_async("/query", async move |_, request| answer(request.query()?))
        .get("/odd", |lp, _, it| it.json(lp, StatusCode::OK, BTreeMap::from([((1, 2), 3)])))
}

const TEA: &str = r#"201 {"item":"thé vert","count":2,"tags":["a","b"]}"#;

#[test]
fn json_is_read_as_people_send_it_and_bad_json_is_told_why() {
    let tea = &TEA[4..];
    with_routes(routes, |lp, visitor| {
        let mut post = |fields: &[(&str, &str)], body: &str| {
            visitor.send(lp, request("POST /json", fields, body))
        };
        for kind in [
            "application/json",
            "Application/JSON; Charset=\"UTF-8\"",
            "application/ld+json",
            "application/json ;charset=utf8",
        ] {
            assert_eq!(brief(&post(&[("content-type", kind)], tea)), TEA, "{kind}");
        }
        let json = ("content-type", "application/json");
        let reply = post(&[json], &format!("\u{feff}{tea}\r\n"));
        assert_eq!(
            (&*brief(&reply), &reply.headers()["content-type"]),
            (TEA, &json.1.parse().unwrap())
        );
        for (fields, body, expected) in [
            (&[][..], tea, "415 the Content-Type must be application/json"),
            (&[("content-type", "text/plain")], tea, "415 the Content-Type must be"),
            (
                &[("content-type", "application/json; charset=latin1")],
                tea,
                "415 the charset must be UTF-8",
            ),
            (
                &[json, ("content-encoding", "gzip")],
                tea,
                "415 the body may have no Content-Encoding",
            ),
            (&[json], "", "400 bad JSON: EOF while parsing"),
            (&[json], "{}", "400 bad JSON: missing field `item`"),
            (&[json], r#"{"item":"a","tags":["a",1]}"#, "400 bad JSON: tags[1]: invalid type"),
            (&[json], r#"{"item":"a"} x"#, "400 bad JSON: trailing characters"),
        ] {
            let reply = brief(&post(fields, body));
            assert!(reply.starts_with(expected), "{reply}");
        }
    });
}

#[test]
fn forms_and_queries_are_read_alike() {
    with_routes(routes, |lp, visitor| {
        let form = [("content-type", "application/x-www-form-urlencoded; charset=UTF-8")];
        for (text, expected) in [
            ("item=th%C3%A9+vert&tags=a&count=2&tags=b", TEA),
            ("item=&count=", r#"201 {"item":"","count":null,"tags":[]}"#),
            ("item=a&count=300", "400 bad _: count: number too large"),
            ("item=th%E9", "400 bad _: it is not UTF-8"),
            ("", "400 bad _: missing field `item`"),
        ] {
            let reply = visitor.ask(lp, &format!("GET /query?{text}"));
            assert!(reply.starts_with(&expected.replace('_', "query")), "{reply}");
            let reply =
                brief(&visitor.send(lp, request("POST /form", &form, format!("{text}\r\n"))));
            assert!(reply.starts_with(&expected.replace('_', "form")), "{reply}");
        }
        let latin = [("content-type", "application/x-www-form-urlencoded; charset=ISO-8859-1")];
        for (text, status) in [("item=tea", 201), ("item=th%E9", 415)] {
            assert_eq!(visitor.send(lp, request("POST /form", &latin, text)).status(), status);
        }
        assert!(visitor.ask(lp, "POST /form").starts_with("415"));
    });
}

#[test]
fn a_value_that_json_cannot_hold_is_reported_and_gets_500() {
    with_routes(routes, |lp, visitor| {
        let reports = record_reports(lp);
        assert_eq!(visitor.ask(lp, "GET /odd"), "500 Internal Server Error");
        assert!(
            matches!(&reports.take()[..], [it] if it.contains("key must be a string") && it.contains(file!()))
        );
    });
}
