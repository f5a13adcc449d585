//! Static files.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::UNIX_EPOCH;

use phaseloop::http::{Client, Files, Request, Router, StatusCode, middleware};
use phaseloop::{State, TcpListener};
use tempfile::TempDir;

use crate::kit::*;

const MODIFIED: &str = "Thu, 09 Jul 1998 16:00:40 GMT";

fn folder() -> TempDir {
    let top = tempfile::tempdir().unwrap();
    let names = "secret|site/index.html|site/a b/é+%.txt|site/docs/index.html|site/bare/x.png|site/.env|site/.git/config|site-other/x";
    for name in names.split('|') {
        let path = top.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, name).unwrap();
    }
    let site = top.path().join("site");
    fs::write(site.join("digits"), "0123456789").unwrap();
    fs::write(site.join("empty"), "").unwrap();
    File::open(site.join("digits")).unwrap().set_modified(UNIX_EPOCH + secs(900_000_040)).unwrap();
    for (target, name) in [
        ("digits", "in"),
        ("../secret", "out"),
        ("..", "up"),
        (".env", "env"),
        ("../../secret", "bare/index.html"),
        ("loop", "loop"),
        ("../site-other", "other"),
    ] {
        symlink(target, site.join(name)).unwrap();
    }
    top
}

fn serving(root: &Path, test: impl Fn(&mut phaseloop::Loop, &mut Visitor)) {
    let files = Files::new(root.join("site"));
    with_routes(
        |_| Router::new().files("/s", files.clone()).files("/all/", files.clone().dot_files(true)),
        test,
    );
}

fn field<'a>(reply: &'a Reply, name: &str) -> &'a str {
    reply.headers().get(name).map_or("", |it| it.to_str().unwrap())
}

#[test]
fn files_and_indexes_are_served_with_their_types() {
    serving(folder().path(), |lp, visitor| {
        for (path, expected, kind) in [
            ("/s/", "200 site/index.html", "text/html; charset=utf-8"),
            ("/s/docs/", "200 site/docs/index.html", "text/html; charset=utf-8"),
            ("/s/a%20b/%C3%A9+%25.txt?v=1", "200 site/a b/é+%.txt", "text/plain; charset=utf-8"),
            ("/s/bare/x.png", "200 site/bare/x.png", "image/png"),
            ("/s/in", "200 0123456789", "application/octet-stream"),
            ("/s/empty", "200 ", "application/octet-stream"),
            ("/all/.env", "200 site/.env", "application/octet-stream"),
        ] {
            let reply = visitor.with(lp, &format!("GET {path}"), &[]);
            assert_eq!((&*brief(&reply), field(&reply, "content-type")), (expected, kind));
        }
        for (path, target) in [("/s", "./s/"), ("/s/docs?a=1", "./docs/?a=1")] {
            let reply = visitor.with(lp, &format!("GET {path}"), &[]);
            assert_eq!((reply.status().as_u16(), field(&reply, "location")), (301, target));
        }
        let head = visitor.with(lp, "HEAD /s/digits", &[("range", "bytes=0-1")]);
        assert_eq!((&*brief(&head), field(&head, "content-length")), ("200 ", "10"));
        assert_eq!(field(&visitor.with(lp, "POST /s/digits", &[]), "allow"), "GET, HEAD");
    });
}

#[test]
fn nothing_outside_the_folder_and_no_dot_file_is_served() {
    let top = folder();
    let absolute = top.path().join("secret").display().to_string();
    let outside = [
        "../secret",
        "%2e%2e/secret",
        "%2E%2E%2Fsecret",
        "docs/../../secret",
        "%252e%252e/secret",
        "..%5Csecret",
        &absolute,
        &absolute.replace('/', "%2F"),
        "out",
        "up/secret",
        "other/x",
        "bare/",
        "loop",
        "digits%00.txt",
        "digits/",
        "digits/x",
        "a%20b/",
        "missing",
        &"x".repeat(5000),
    ];
    serving(top.path(), |lp, visitor| {
        for path in outside {
            assert_eq!(visitor.ask(lp, &format!("GET /s/{path}")), "404 Not Found", "{path}");
            assert_eq!(visitor.ask(lp, &format!("GET /all/{path}")), "404 Not Found", "{path}");
        }
        for path in [".env", "%2Eenv", ".git/config", "env"] {
            assert_eq!(visitor.ask(lp, &format!("GET /s/{path}")), "404 Not Found", "{path}");
        }
    });
}

#[test]
fn conditions_and_ranges_follow_the_rules() {
    serving(folder().path(), |lp, visitor| {
        let first = visitor.with(lp, "GET /s/digits", &[]);
        let (tag, all) = (field(&first, "etag"), "200 0123456789");
        assert_eq!(
            [field(&first, "last-modified"), field(&first, "accept-ranges")],
            [MODIFIED, "bytes"]
        );
        let (weak, listed) = (format!("W/{tag}"), format!("\"x\", {tag}"));
        let (earlier, later) = (MODIFIED.replace(":40", ":39"), MODIFIED.replace(":40", ":41"));
        let part = ("range", "bytes=2-4");
        for (fields, expected, range) in [
            (&[("if-none-match", tag)][..], "304 ", ""),
            (&[("if-none-match", &weak)], "304 ", ""),
            (&[("if-none-match", &listed), part], "304 ", ""),
            (&[("if-none-match", "\"x\""), ("if-modified-since", MODIFIED)], all, ""),
            (&[("if-modified-since", MODIFIED)], "304 ", ""),
            (&[("if-modified-since", &earlier)], all, ""),
            (&[("if-modified-since", "yesterday")], all, ""),
            (&[("if-match", "\"x\"")], "412 ", ""),
            (&[("if-match", tag), ("if-unmodified-since", &earlier)], all, ""),
            (&[("if-unmodified-since", &earlier)], "412 ", ""),
            (&[part], "206 234", "bytes 2-4/10"),
            (&[("range", "Bytes=7-")], "206 789", "bytes 7-9/10"),
            (&[("range", "bytes=-2")], "206 89", "bytes 8-9/10"),
            (&[("range", "bytes=-99")], "206 0123456789", "bytes 0-9/10"),
            (&[("range", "bytes=9-18446744073709551615")], "206 9", "bytes 9-9/10"),
            (&[("range", "bytes=10-")], "416 ", "bytes */10"),
            (&[("range", "bytes=20-30")], "416 ", "bytes */10"),
            (&[("range", "bytes=-0")], "416 ", "bytes */10"),
            (&[("range", "bytes=4-2")], all, ""),
            (&[("range", "bytes=x")], all, ""),
            (&[("range", "lines=1-2")], all, ""),
            (&[("range", "bytes=0-1,4-5")], all, ""),
            (&[part, ("if-range", tag)], "206 234", "bytes 2-4/10"),
            (&[part, ("if-range", MODIFIED)], "206 234", "bytes 2-4/10"),
            (&[part, ("if-range", &weak)], all, ""),
            (&[part, ("if-range", &later)], all, ""),
            (&[part, ("if-range", "nonsense")], all, ""),
        ] {
            let reply = visitor.with(lp, "GET /s/digits", fields);
            assert_eq!(
                [&*brief(&reply), field(&reply, "content-range"), field(&reply, "etag")],
                [expected, range, tag],
                "{fields:?}"
            );
        }
        assert_eq!(visitor.with(lp, "GET /s/empty", &[("range", "bytes=0-")]).status(), 416);
    });
}

#[test]
fn a_large_file_comes_whole_or_in_part_and_a_change_gives_a_new_tag() {
    let (top, large) = (folder(), prose(3_200_000));
    let path = top.path().join("site/large");
    serving(top.path(), |lp, visitor| {
        fs::write(&path, &large).unwrap();
        let reply = visitor.with(lp, "GET /s/large", &[]);
        assert!(*reply.body() == large);
        let part = visitor.with(lp, "GET /s/large", &[("range", "bytes=1000-2899999")]);
        assert!(part.body()[..] == large[1000..2_900_000]);
        File::open(&path).unwrap().set_modified(UNIX_EPOCH - secs(5)).unwrap();
        assert_eq!(
            visitor.with(lp, "GET /s/large", &[("if-none-match", field(&reply, "etag"))]).status(),
            200
        );
    });
}

#[test]
fn a_file_is_read_at_its_clients_pace_and_one_that_shrinks_is_cut() {
    let (top, lp) = (folder(), &mut virtual_loop());
    let file = File::create(top.path().join("site/huge")).unwrap();
    file.set_len(1 << 30).unwrap();
    let address = listen(
        lp,
        Router::new().files("/", Files::new(top.path().join("site"))).into_server().unwrap(),
    );
    let (mut client, reports) = (H2::connect(lp, address), record_reports(lp));
    let mut lane = client.get(lp, "/huge");
    let response = client.head_of(lp, &mut lane).unwrap();
    client.settle(lp);
    // Had it been read ahead, this would do no harm.
    file.set_len(1 << 20).unwrap();
    assert_eq!(
        client.collect(lp, response).unwrap_err().reason(),
        Some(h2::Reason::INTERNAL_ERROR)
    );
    assert!(matches!(&reports.take()[..], [it] if it.contains("huge")));
}

#[test]
fn a_file_in_demand_gives_any_range_and_shows_a_change_at_once() {
    let (top, large) = (folder(), prose(2_200_000));
    let path = top.path().join("site/large");
    serving(top.path(), |lp, visitor| {
        write_long_ago(&path, &large);
        (0..5).for_each(|_| assert!(*visitor.with(lp, "GET /s/large", &[]).body() == large));
        let mib = 1 << 20;
        for part in
            [5..6, 9..100_000, mib - 5..mib + 5, mib..2 * mib, 7..2_200_000, 2 * mib..2_200_000]
        {
            let range = format!("bytes={}-{}", part.start, part.end - 1);
            assert!(
                visitor.with(lp, "GET /s/large", &[("range", &range)]).body()[..] == large[part]
            );
        }
        let other = large.to_ascii_uppercase();
        write_long_ago(&path.with_extension("new"), &other);
        fs::rename(path.with_extension("new"), &path).unwrap();
        (0..5).for_each(|_| assert!(*visitor.with(lp, "GET /s/large", &[]).body() == other));
        for bytes in [&large, &other, &large] {
            fs::write(&path, bytes).unwrap();
            (0..5).for_each(|_| assert!(visitor.with(lp, "GET /s/large", &[]).body() == bytes));
        }
    });
}

#[test]
fn low_limits_on_queued_bytes_do_not_stop_files_in_demand() {
    let (top, lp) = (folder(), &mut virtual_loop());
    write_long_ago(&top.path().join("site/huge"), &vec![7; 16 << 20]);
    let server =
        || Router::new().files("/", Files::new(top.path().join("site"))).into_server().unwrap();
    let (client, roomy) = (Client::new(lp), server());
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        conn.set_write_limit(lp, 512 << 10);
        roomy.serve(lp, conn);
    });
    let mut visitor = Visitor::Http1(client, listener.unwrap().local_addr(lp).unwrap());
    (0..5).for_each(|_| assert_eq!(visitor.with(lp, "GET /huge", &[]).body().len(), 16 << 20));

    let (address, heads) = (listen(lp, server().max_buffered(4 << 20)), State::new(lp, 0));
    for _ in 0..12 {
        let request = Request::get(format!("http://{address}/huge")).body(()).unwrap();
        client.send_streaming(lp, request, move |lp, it| {
            lp[heads] += u32::from(it.unwrap().status() == 200)
        });
    }
    spin_until(lp, |lp| lp[heads] == 12);
    let mut visitor = Visitor::Http1(client, address);
    (0..100).for_each(|_| assert_eq!(visitor.ask(lp, "GET /digits"), "200 0123456789"));
}

#[test]
fn large_files_pass_through_gzip_whether_or_not_it_compresses_them() {
    let (top, large) = (folder(), prose(2_500_000));
    let files = Files::new(top.path().join("site"));
    for name in ["large.txt", "large.png"] {
        write_long_ago(&top.path().join("site").join(name), &large);
    }
    let routes = |_: &mut _| Router::new().files("/", files.clone()).wrap(middleware::gzip);
    with_routes(routes, |lp, visitor| {
        for name in ["GET /large.png", "GET /large.txt"].repeat(4) {
            assert!(*visitor.with(lp, name, &[]).body() == large);
        }
        let reply = visitor.with(lp, "GET /large.png", &[("accept-encoding", "gzip")]);
        assert!(*reply.body() == large);
        let reply = visitor.with(lp, "GET /large.txt", &[("accept-encoding", "gzip")]);
        let mut unpacked = Vec::new();
        flate2::read::GzDecoder::new(&reply.body()[..]).read_to_end(&mut unpacked).unwrap();
        assert!(unpacked == large);
    });
}

#[test]
fn a_folder_that_is_missing_is_reported() {
    serving(Path::new("no such folder"), |lp, visitor| {
        let reports = record_reports(lp);
        assert_eq!(visitor.ask(lp, "GET /s/a"), "500 Internal Server Error");
        assert!(matches!(&reports.take()[..], [it] if it.contains("no such folder/site")));
    });
}

#[test]
fn an_empty_root_is_not_the_current_folder() {
    assert!(Path::new("Cargo.toml").is_file());
    with_routes(
        |_| Router::new().files("/", Files::new("")),
        |lp, visitor| {
            let reports = record_reports(lp);
            assert_eq!(visitor.with(lp, "GET /Cargo.toml", &[]).status(), 500);
            assert_eq!(reports.take().len(), 1);
        },
    );
}

#[test]
fn routes_win_over_files_however_a_path_is_spelt() {
    let top = folder();
    let files = Files::new(top.path().join("site"));
    let routes = |_: &mut _| {
        let chosen = files.clone();
        (Router::new().files("/", files.clone()).files("/s", files.clone()).get("/", say("page")))
            .get("/s/bare/{*name}", say("guard"))
            .any("/app/", move |lp, request, responder| {
                chosen.serve(lp, "docs", &request, responder)
            })
    };
    with_routes(routes, |lp, visitor| {
        assert_eq!(visitor.ask(lp, "POST /app/"), "405 ");
        for (path, expected) in [
            ("/", "200 page"),
            ("/digits", "200 0123456789"),
            ("/app/", "200 site/docs/index.html"),
            ("/s/bare/x.png", "200 guard"),
            ("/s/b%61re/x.png", "200 guard"),
            ("/s/bare%2fx.png", "404 Not Found"),
            ("/s//bare/x.png", "404 Not Found"),
            ("/bare//x.png", "404 Not Found"),
            ("/bare/./x.png", "404 Not Found"),
        ] {
            assert_eq!(visitor.ask(lp, &format!("GET {path}")), expected, "{path}");
        }
    });
}

#[test]
fn files_at_the_root_leave_what_they_lack_to_the_fallback() {
    let top = folder();
    let files = Files::new(top.path().join("site"));
    let routes = |_: &mut _| {
        (Router::new().files("/", files.clone()).files("/assets", files.clone()))
            .fallback(|lp, request, it| it.text(lp, StatusCode::OK, request.uri().path()))
            .wrap(mark("outer"))
    };
    with_routes(routes, |lp, visitor| {
        for (path, expected) in [
            ("/digits", "200 0123456789"),
            ("/some/page", "200 /some/page"),
            ("/.env", "200 /.env"),
            ("/assets/gone", "404 Not Found"),
        ] {
            let reply = visitor.with(lp, &format!("GET {path}"), &[]);
            assert_eq!(brief(&reply), expected);
            assert_eq!(reply.headers().get_all("x-seen").iter().count(), 1);
        }
        assert_eq!(visitor.with(lp, "HEAD /digits", &[]).headers()["content-length"], "10");
        assert_eq!(brief(&visitor.with(lp, "GET /digits", &[("range", "bytes=2-3")])), "206 23");
    });
}
