//! Routes and middleware.

use phaseloop::http::{
    AnyBody, Body, Method, Request, RequestExt, Responder, Response, Router, StatusCode,
    StatusError,
};
use phaseloop::{Failure, Loop, State};

use crate::kit::*;

fn show(names: &'static [&str]) -> impl Fn(&mut Loop, Whole, Responder) -> Result<(), Failure> {
    move |lp, request, responder| {
        let values: Result<Vec<String>, _> = names.iter().map(|name| request.param(name)).collect();
        responder.text(lp, StatusCode::OK, values?.join("|"));
        Ok(())
    }
}

fn marks(reply: &Reply) -> String {
    let names = reply.headers().get_all("x-seen").iter().map(|it| it.to_str().unwrap());
    format!("{} {}", reply.status().as_u16(), names.collect::<Vec<_>>().join(" "))
}

#[test]
fn parameters_are_decoded_once_and_a_path_matches_however_it_is_spelt() {
    let routes = |_: &mut _| {
        (Router::new().get("/users/{id}", show(&["id"])).get("/users/me", say("me")))
            .get("/café/{*rest}", show(&["rest"]))
            .get("/v/{name}.txt", show(&["name"]))
    };
    with_routes(routes, |lp, visitor| {
        for (path, expected) in [
            ("/users/7?x=1", "200 7"),
            ("/users/me", "200 me"),
            ("/us%65rs/m%65", "200 me"),
            ("/users/a%20b+%C3%A9", "200 a b+é"),
            ("/users/a%2Fb", "200 a/b"),
            ("/users/%252F", "200 %2F"),
            ("/users/%%32%46", "200 %2F"),
            ("/users/100%", "200 100%"),
            ("/users/%FF", "400 the path is not UTF-8"),
            ("/caf%c3%a9/a/b", "200 a/b"),
            ("/v/notes.txt", "200 notes"),
            ("/users%2F7", "404 Not Found"),
            ("/users/7/", "404 Not Found"),
            ("/users/", "404 Not Found"),
            ("/", "404 Not Found"),
        ] {
            assert_eq!(visitor.ask(lp, &format!("GET {path}")), expected, "{path}");
        }
    });
}

#[test]
fn methods_choose_the_handler_and_the_others_get_405_with_allow() {
    let routes = |_: &mut _| {
        (Router::new().get("/a/{id}", say("get")).delete("/a/{name}", show(&["name"])))
            .post("/a/new", say("post"))
            .route(Method::from_bytes(b"PURGE").unwrap(), "/b", say("purge"))
            .any("/c", say("any"))
            .put("/c", say("put"))
    };
    with_routes(routes, |lp, visitor| {
        for (line, expected) in [
            ("GET /a/new", "200 get"),
            ("POST /a/new", "200 post"),
            ("DELETE /a/x", "200 x"),
            ("PURGE /b", "200 purge"),
            ("GET /c", "200 any"),
            ("BREW /c", "200 any"),
            ("PUT /c", "200 put"),
            ("PUT /d", "404 Not Found"),
        ] {
            assert_eq!(visitor.ask(lp, line), expected, "{line}");
        }
        for (line, allowed) in [
            ("POST /a/1", "DELETE, GET, HEAD"),
            ("BREW /a/new", "DELETE, GET, HEAD, POST"),
            ("HEAD /b", "PURGE"),
        ] {
            let reply = visitor.with(lp, line, &[]);
            assert_eq!(
                (reply.status().as_u16(), &reply.headers()["allow"]),
                (405, &allowed.parse().unwrap())
            );
        }
        let head = visitor.with(lp, "HEAD /a/1", &[]);
        assert_eq!(
            (brief(&head), head.headers()["content-length"].to_str().unwrap()),
            ("200 ".into(), "3")
        );
    });
}

#[test]
fn a_bad_route_is_an_error_that_names_its_line() {
    let fault = |router: Router| router.into_server().unwrap_err().to_string();
    let (twice, line) = (Router::new().get("/a/{x}", say("")).get("/a/{y}", say("")), line!());
    let text = fault(twice);
    assert!(
        text.contains("route /a/{y}") && text.contains(&format!("{}:{}", file!(), line)),
        "{text}"
    );
    assert!(fault(Router::new().get("users", say(""))).contains("begins with a slash"));
    assert!(fault(Router::new().get("/users/:id", say(""))).contains("is written {name}"));
    assert!(fault(Router::new().get("/{open", say(""))).contains("route /{open"));
    assert!(fault(Router::new().nest("api", Router::new())).contains("begins with a slash"));
    assert!(fault(Router::new().fallback(say("")).fallback(say(""))).contains("route /"));
}

#[test]
fn nested_routers_keep_their_parameters_fallbacks_and_middleware() {
    let routes = |_: &mut _| {
        let posts = Router::new().get("/", show(&["user"])).get("/{post}", show(&["user", "post"]));
        let docs = Router::new().fallback(say("docs"));
        (Router::new().wrap(mark("first")).get("/plain", say("")).get("/one", say("")))
            .with(mark("one"))
            .nest("/users/{user}/posts", posts.wrap(mark("posts")))
            .nest("/docs", docs)
            .with(mark("docs"))
            .nest("/", Router::new().get("/merged", say("")).wrap(mark("merged")))
            .wrap(mark("second"))
    };
    with_routes(routes, |lp, visitor| {
        assert_eq!(visitor.ask(lp, "GET /users/ann/posts"), "200 ann");
        assert_eq!(visitor.ask(lp, "GET /users/ann/posts/3"), "200 ann|3");
        assert_eq!(visitor.ask(lp, "POST /docs/a/b"), "200 docs");
        for (line, expected) in [
            ("GET /plain", "200 second first"),
            ("GET /one", "200 one second first"),
            ("GET /merged", "200 merged second first"),
            ("GET /docs", "200 docs second first"),
            ("GET /users/ann/posts/3", "200 posts second first"),
            ("OPTIONS /users/ann/posts/3", "405 posts second first"),
            ("GET /users/ann/posts/3/4", "404 posts second first"),
            ("GET /nowhere", "404 second first"),
        ] {
            assert_eq!(marks(&visitor.with(lp, line, &[])), expected, "{line}");
        }
    });
}

#[test]
fn an_outer_fallback_answers_under_a_nested_prefix_too() {
    let routes = |_: &mut _| {
        Router::new().nest("/api", Router::new().get("/a", say("a"))).fallback(say("app"))
    };
    with_routes(routes, |lp, visitor| {
        assert_eq!(
            ["GET /api/b", "GET /", "POST /api/a"].map(|it| visitor.ask(lp, it)),
            ["200 app", "200 app", "405 Method Not Allowed"]
        );
    });
}

#[test]
fn a_nested_fallback_wins_over_an_outer_route_for_all_the_rest() {
    let routes = |_: &mut _| {
        let api =
            Router::new().post("/a", say("a")).get("/b/{*rest}", say("b")).fallback(say("api"));
        Router::new().nest("/api", api).get("/{*rest}", say("app")).get("/{name}/c", say("c"))
    };
    with_routes(routes, |lp, visitor| {
        for (line, expected) in [
            ("GET /api/z", "200 api"),
            ("POST /api/z", "200 api"),
            ("GET /api", "200 api"),
            ("GET /api/b/z", "200 b"),
            ("GET /api/c", "200 c"),
            ("GET /apiary", "200 app"),
        ] {
            assert_eq!(visitor.ask(lp, line), expected, "{line}");
        }
        assert_eq!(visitor.with(lp, "GET /api/a", &[]).headers()["allow"], "POST");
    });
}

#[test]
fn middleware_sees_the_answer_for_a_handler_that_fails_in_any_way() {
    let gone = || StatusError::new(StatusCode::GONE, "it has gone");
    let routes = move |_: &mut _| {
        (Router::new().wrap(mark("seen")))
            .get("/error", |_, _, _| Err::<(), Failure>("secret".into()))
            .get("/dropped", |_, _, _| {})
            .get("/chosen", move |_, _, _| Err::<(), Failure>(gone().into()))
            .get("/later", move |lp, _, responder| {
                lp.set_immediate(move |_| {
                    Err::<(), Failure>(gone().into()).map(|()| drop(responder))
                });
            })
            .get_async("/async", async move |_, _| Err::<Response<()>, _>(gone().into()))
            .get("/unknown", show(&["id"]))
    };
    with_routes(routes, |lp, visitor| {
        let reports = record_reports(lp);
        for (path, expected, reported) in [
            ("/error", "500 Internal Server Error", Some("secret")),
            ("/dropped", "500 Internal Server Error", Some("dropped without an answer")),
            ("/chosen", "410 it has gone", None),
            ("/later", "410 it has gone", None),
            ("/async", "410 it has gone", None),
            ("/unknown", "500 the route has no {id}", Some("has no {id}")),
        ] {
            let reply = visitor.with(lp, &format!("GET {path}"), &[]);
            assert_eq!(
                (&*brief(&reply), &reply.headers()["x-seen"]),
                (expected, &"seen".parse().unwrap())
            );
            let reports = reports.take();
            assert!(
                reports.len() == reported.iter().count()
                    && reports.iter().all(|it| it.contains(reported.unwrap())),
                "{path}: {reports:?}"
            );
        }
    });
}

#[test]
fn a_4xx_error_after_the_reply_is_reported() {
    let routes = |_: &mut _| {
        Router::new().get("/{n}", |lp, request, responder| {
            responder.text(lp, StatusCode::ACCEPTED, "");
            Ok(request.param::<u8>("n").map(drop)?)
        })
    };
    with_routes(routes, |lp, visitor| {
        let reports = record_reports(lp);
        assert_eq!(visitor.ask(lp, "GET /x"), "202 ");
        assert!(matches!(&reports.take()[..], [it] if it.contains("bad n in the path")));
    });
}

#[test]
fn a_hook_that_fails_costs_the_reply_and_the_outer_hooks_see_the_500() {
    let routes = |_: &mut _| {
        Router::new().wrap(mark("outer")).get("/", say("private")).with(
            |lp, request, mut responder, next| {
                responder.on_response(lp, |_, _| Err::<(), Failure>("no header".into()));
                next.run(lp, request, responder);
            },
        )
    };
    with_routes(routes, |lp, visitor| {
        let reports = record_reports(lp);
        assert_eq!(marks(&visitor.with(lp, "GET /", &[])), "500 outer");
        assert_eq!(reports.take().len(), 1);
    });
}

#[test]
fn an_interceptor_can_replace_the_body_later_and_keeps_its_place_among_the_hooks() {
    let routes = |_: &mut _| {
        (Router::new().wrap(mark("outer")))
            .wrap(|lp, request, mut responder, next| {
                responder.intercept(|lp, response, responder| {
                    let AnyBody::Whole(bytes) = response.body() else { panic!("it was whole") };
                    let text =
                        format!("{} {:?}", bytes.escape_ascii(), response.headers()["x-seen"]);
                    lp.set_immediate(move |lp| responder.send(lp, response.map(|_| text)));
                });
                next.run(lp, request, responder);
            })
            .wrap(mark("inner"))
            .get_async("/", async |_, _| Ok(Response::new("body")))
    };
    with_routes(routes, |lp, visitor| {
        let reply = visitor.with(lp, "GET /", &[]);
        assert_eq!([brief(&reply), marks(&reply)], ["200 body \"inner\"", "200 inner outer"]);
    });
}

#[test]
fn middleware_may_let_the_next_request_in_from_the_reply_of_the_last() {
    let routes = |lp: &mut Loop| {
        let waiting = State::new(lp, None::<(Whole, Responder)>);
        let handler = |lp: &mut Loop, request: Whole, responder: Responder| {
            assert_eq!(lp.scope(), responder.scope());
            responder.text(lp, StatusCode::OK, request.uri().path());
        };
        Router::new().get("/{n}", handler).wrap(move |lp, request, mut responder, next| {
            let Some((first, its_responder)) = lp[waiting].take() else {
                return lp[waiting] = Some((request, responder));
            };
            let again = next.clone();
            responder.on_response(lp, move |lp, _| again.run(lp, first, its_responder));
            next.run(lp, request, responder);
        })
    };
    with_routes(routes, |lp, visitor| {
        let first = visitor.begin(lp, request("GET /1", &[], ""));
        settle(lp);
        assert_eq!(visitor.ask(lp, "GET /2"), "200 /2");
        assert_eq!(brief(&first(lp, visitor).unwrap()), "200 /1");
    });
}

#[test]
fn a_streaming_router_takes_whole_routes_in_with_a_limit() {
    let build = |_: &mut _| {
        let whole = Router::new()
            .post("/small", |lp, it, responder| responder.send(lp, Response::new(it.into_body())));
        let echo = |lp: &mut Loop, it: Request<Body>, responder: Responder| {
            responder.send(lp, Response::new(it.into_body()))
        };
        Router::streaming()
            .post("/echo", echo)
            .nest("/", whole.collecting(4))
            .wrap(mark("seen"))
            .into_server()
            .unwrap()
    };
    over_both(build, |lp, visitor| {
        let large = prose(3_000_000);
        assert!(*visitor.send(lp, request("POST /echo", &[], &large)).body() == large);
        assert_eq!(brief(&visitor.send(lp, request("POST /small", &[], "1234"))), "200 1234");
        assert_eq!(marks(&visitor.send(lp, request("POST /small", &[], "12345"))), "413 seen");
        assert_eq!(visitor.ask(lp, "GET /small"), "405 Method Not Allowed");
    });
}

#[test]
fn of_overlapping_routes_the_one_that_spells_out_more_wins() {
    let routes = |_: &mut _| {
        (Router::new().get("/{*rest}", say("rest")).get("/{id}", say("id")))
            .get("/api/{id}", say("get"))
            .any("/api/{*rest}", say("any"))
    };
    with_routes(routes, |lp, visitor| {
        let lines = ["GET /a", "GET /a/b", "GET /api/a", "GET /api/a/b", "PUT /api/a"];
        assert_eq!(
            lines.map(|it| visitor.ask(lp, it)),
            ["200 id", "200 rest", "200 get", "200 any", "200 any"]
        );
    });
    let routes = |_: &mut _| {
        Router::new().nest("/{lang}", Router::new().fallback(show(&["lang"]))).fallback(say("root"))
    };
    with_routes(routes, |lp, visitor| {
        assert_eq!(
            ["GET /", "GET /fr", "GET /fr/a"].map(|it| visitor.ask(lp, it)),
            ["200 root", "200 fr", "200 fr"]
        );
    });
}

#[test]
fn a_large_body_that_is_sent_without_a_copy_is_framed_like_any_other() {
    use phaseloop::http::{HeaderMap, Responder, Response, Trailers};

    let large = phaseloop::Bytes::from(prose(100_000));
    let answer = |lp: &mut _, request: Whole, responder: Responder, large: &phaseloop::Bytes| {
        let trailers = Trailers(HeaderMap::from_iter([("x-rows".parse().unwrap(), 2.into())]));
        match request.uri().query() {
            Some("vec") => responder.send(lp, Response::new(large.to_vec())),
            Some("trailers") => responder
                .send(lp, Response::builder().extension(trailers).body(large.clone()).unwrap()),
            _ => responder.send(lp, Response::new(large.clone())),
        }
    };
    let routes = |_: &mut _| {
        let large = large.clone();
        Router::new().get("/", move |lp, request, responder| answer(lp, request, responder, &large))
    };
    with_routes(routes, |lp, visitor| {
        let head = visitor.with(lp, "HEAD /", &[]);
        assert!(head.body().is_empty() && head.headers()["content-length"] == "100000");
        for query in ["trailers", "vec", "bytes"] {
            let reply = visitor.with(lp, &format!("GET /?{query}"), &[]);
            assert!(reply.body()[..] == large);
            assert_eq!(reply.extensions().get::<Trailers>().is_some(), query == "trailers");
        }
    });
}

#[test]
fn shared_pieces_of_a_streamed_body_keep_their_place_among_copied_ones() {
    let all = phaseloop::Bytes::from(prose(200_000));
    let routes = |_: &mut _| {
        let all = all.clone();
        Router::new().get("/", move |lp, _, responder| {
            let writer = responder.start(lp, phaseloop::http::Response::new(()));
            writer.write(lp, &all[..10]);
            for part in [10..10, 10..20, 20..100_000, 100_000..199_990] {
                writer.write_shared(lp, all.slice(part));
            }
            writer.write(lp, &all[199_990..]);
            writer.finish(lp);
            writer.write_shared(lp, all.clone());
        })
    };
    with_routes(routes, |lp, visitor| {
        (0..2).for_each(|_| assert!(visitor.with(lp, "GET /", &[]).body()[..] == all));
    });
}
