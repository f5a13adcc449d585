"""Checks of the server, the client and the gateway."""

import http.client
import json
import re
import resource
import select
import socket
import time

from kit import EXAMPLES, HERE, LARGE, PATIENCE, Peers, descriptors, peak_mib, read_until, run


class Http(Peers):
    def check_server(self, scheme, *flags):
        process, url = self.serve(EXAMPLES / "hello_http", "127.0.0.1:0", *flags, scheme=scheme)
        self.assertEqual(self.curl(url), (200, b"Hello, World!"))
        self.assertEqual(self.curl(url, "--http1.0"), (200, b"Hello, World!"))
        self.assertEqual(self.curl(f"{url}/echo")[0], 404)
        upload = (f"{url}/echo", "--data-binary", "@-")
        for header in ["Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"]:
            self.assertTrue(self.curl(*upload, "-H", header, stdin=LARGE) == (200, LARGE), header)
        self.assertEqual(self.curl(*upload, stdin=bytes(2**24))[0], 200)
        self.assertEqual(self.curl(*upload, stdin=bytes(2**24 + 1))[0], 413)
        self.assertEqual(run("node", HERE / "client.js", url, self.cert), b"done\n")
        report = run("wrk", "-t1", "-c20", "-d1s", "--timeout", "30s", url).decode()
        self.assertRegex(report, r"[1-9]\d* requests in")
        self.assertNotRegex(report, "Socket errors|Non-2xx")
        process.terminate()
        self.assertEqual(process.wait(PATIENCE), 0)

    def test_server_plain(self):
        self.check_server("http")

    def test_server_tls(self):
        self.check_server("https", "--cert", self.cert, "--key", self.key)

    def test_client_against_nginx(self):
        self.nginx()
        for base in ["http://127.0.0.1:{plain}", "https://127.0.0.1:{secure}"]:
            requests = ["GET /large", "HEAD /large", "GET /chunked", "GET /count"]
            large, *rest = self.fetch(base.format(**self.ports), *requests)
            self.assertTrue(large == (200, LARGE))
            self.assertTrue(self.fetch(base.format(**self.ports), "GET /moved") == [(200, LARGE)])
            self.assertEqual(rest, [(200, b""), (200, b"chunked"), (200, b"4")])

    def test_client_against_node(self):
        _, url = self.serve("node", HERE / "server.js")
        requests = ["GET /port", "POST /echo", "GET /", "GET /empty", "GET /port", "GET /until-close"]
        port, echo, *rest = self.fetch(url, *requests)
        self.assertTrue(echo == (200, LARGE))
        self.assertEqual(rest, [(200, b"one two"), (204, b""), port, (200, b"to the end")])

    def test_gateway_forwards_times_out_rejects_and_drains(self):
        node, upstream = self.serve("node", HERE / "server.js")
        gateway, url = self.gateway(upstream, "--bulkhead", "1")
        self.assertTrue(self.curl(f"{url}/echo", "--data-binary", "@-", stdin=LARGE) == (200, LARGE))
        seen = json.loads(self.curl(f"{url}/headers", "-H", "Connection: hop", "-H", "Hop: 1")[1])
        self.assertEqual((seen.get("hop"), seen["x-forwarded-for"]), (None, "127.0.0.1"))
        self.assertLessEqual(int(seen["x-timeout-ms"]), 2000)
        claim = [f"{url}/headers", "-H", "X-Forwarded-Host: forged"]
        seen = json.loads(self.curl(*claim, "-H", "Host: real", "-H", "Connection: host")[1])
        self.assertEqual(seen["x-forwarded-host"], "real")
        self.assertNotIn(b"forged", self.curl(*claim, "--http1.0", "-H", "Host:")[1])
        self.assertEqual(self.curl(f"{url}/switch")[0], 502)

        curl = ["curl", "-sS", "--noproxy", "*", "-m", str(PATIENCE)]
        hung = self.start(*curl, f"{url}/hang")
        self.assertEqual(node.stdout.readline(), "hanging\n")
        self.assertEqual((self.curl(url)[0], self.curl(f"{url}/healthz")[0]), (503, 200))
        self.assertEqual(hung.stdout.read(), "504 Gateway Timeout\n")

        slow = self.start(*curl, f"{url}/slow")
        self.assertEqual(node.stdout.readline(), "slow\n")
        gateway.terminate()
        self.assertEqual((slow.stdout.read(), gateway.wait(PATIENCE)), ("slow", 0))

    def test_gateway_passes_on_early_hints_and_an_upload_that_is_accepted_early(self):
        node, upstream = self.serve("node", HERE / "server.js")
        _, url = self.gateway(upstream)
        hints = read_until(self.send(url, b"GET /hints HTTP/1.1\r\nHost: h\r\n\r\n"), b"\r\n\r\n")
        self.assertRegex(hints, rb"^HTTP/1.1 103 Early Hints\r\nlink: </a.css>; rel=preload\r\n\r\n$")
        head = b"POST /accept HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n" % 2**24
        client = self.send(url, head + bytes(2**24))
        self.assertIn(b" 202 ", read_until(client, b"\r\n"))
        self.assertEqual(node.stdout.readline(), f"{2**24}\n")

    def test_gateway_tells_its_upstream_that_a_client_left_and_still_learns_of_a_hang(self):
        node, upstream = self.serve("node", HERE / "server.js")
        _, url = self.gateway(upstream, "--timeout", "600s")
        with self.send(url, b"GET /poll HTTP/1.1\r\nHost: h\r\n\r\n"):
            self.assertEqual(node.stdout.readline(), "polling\n")
        self.assertEqual(node.stdout.readline(), "left\n")

        _, url = self.gateway(upstream, "--timeout", "500ms", "--breaker-open", "600s")
        for _ in range(30):
            with self.send(url, b"GET /hang HTTP/1.1\r\nHost: h\r\n\r\n") as client:
                if node.stdout in select.select([client, node.stdout], [], [], PATIENCE)[0]:
                    self.assertEqual(node.stdout.readline(), "hanging\n")
        self.wait_for(lambda: b'name="upstream",state="open"} 1' in self.curl(f"{url}/metrics")[1])

    def test_gateway_keeps_to_the_rules_for_proxies(self):
        _, url = self.gateway_to_nginx()
        options = (f"{url}/hops", "-X", "OPTIONS", "-H")
        self.assertEqual(self.curl(*options, "Max-Forwards: 3"), (200, b"1.1 gateway, 2"))
        self.assertEqual(self.curl(*options, "Max-Forwards: 0"), (200, b""))
        self.assertEqual(self.curl(f"{url}/hops", "--http1.0", "-H", "Max-Forwards: 0"), (200, b"1.0 gateway, 0"))
        _, trace = self.curl(url, "-X", "TRACE", "-H", "Max-Forwards: 0", "-H", "Cookie: secret")
        self.assertTrue(trace.startswith(b"TRACE / HTTP/1.1\r\n") and b"secret" not in trace)
        reply = read_until(self.send(url, b"GET /trailer HTTP/1.1\r\nHost: h\r\n\r\n"), b"x-sum: 7\r\n\r\n")
        self.assertIn(b"summed\r\n0\r\nx-sum", reply)

    def test_gateway_stays_up_for_others_when_one_client_gets_errors(self):
        _, url = self.gateway_to_nginx()
        for _ in range(20):
            self.assertEqual((self.curl(url, "-X", "BREW")[0], self.curl(f"{url}/busy")[0]), (501, 429))
        self.assertEqual(self.curl(url), (200, b"nginx"))

    def test_gateway_stays_up_for_others_during_slow_uploads(self):
        _, url = self.gateway_to_nginx("--timeout", "500ms", "--bulkhead", "12")
        head = b"PUT /files/%d HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
        clients = [self.send(url, head % number) for number in range(12)]
        longer_than_the_timeout = time.monotonic() + 1
        while time.monotonic() < longer_than_the_timeout:
            self.assertEqual(self.curl(url), (200, b"nginx"))
        self.assertEqual(self.curl(f"{url}/files/other", "-T", "-", stdin=LARGE)[0], 201)
        for client in clients:
            client.sendall(b"0\r\n\r\n")
            self.assertIn(b" 201 ", read_until(client, b"\r\n"))

    def test_gateway_does_not_blame_the_upstream_for_its_own_lack_of_descriptors(self):
        gateway, url = self.gateway_to_nginx()
        client = http.client.HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE)
        self.addCleanup(client.close)

        def status(path):
            client.request("GET", path)
            with client.getresponse() as response:
                response.read()
                return response.status

        self.assertEqual(status("/healthz"), 200)
        usual = resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        self.assertEqual([status("/") for _ in range(12)], [502] * 12)
        resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE, usual)
        self.assertEqual(status("/"), 200)

    def test_gateway_streams_large_errors_and_uploads_in_little_memory(self):
        huge = bytes(48 << 20)
        (self.dir / "huge").write_bytes(huge)
        gateway, url = self.gateway_to_nginx("--retries", "0", "--timeout", "30s")
        unread = [self.send(url, b"GET /broken HTTP/1.1\r\nHost: h\r\n\r\n") for _ in range(9)]
        for client in unread:
            self.assertEqual(client.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL), b"HTTP/1.1 500")
        self.assertEqual(self.curl(f"{url}/files/copy", "-T", self.dir / "huge")[0], 201)
        self.assertEqual((self.dir / "files/copy").stat().st_size, len(huge))
        response = http.client.HTTPResponse(unread[0])
        response.begin()
        self.assertTrue(response.read() == huge)
        self.assertLess(peak_mib(gateway), 40)

    def test_gateway_closes_the_uploads_that_its_breaker_rejects(self):
        gateway, url = self.gateway("127.0.0.1:{plain}".format(**self.ports), "--breaker-open", "600s")
        self.wait_for(lambda: self.curl(url)[0] == 503)
        before = descriptors(gateway)
        for _ in range(1000):
            with self.send(url, b"POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 9999999\r\n\r\n" + bytes(60_000)) as it:
                self.assertIn(b" 503 ", read_until(it, b"\r\n"))
        self.wait_for(lambda: descriptors(gateway) <= before)
        self.assertIn(b'phaseloop_handles{kind="http body"} 1\n', self.curl(f"{url}/metrics")[1])
        self.assertLess(peak_mib(gateway), 40)

    def test_server_holds_no_more_than_its_total(self):
        server, url = self.serve(EXAMPLES / "hello_http", "127.0.0.1:0")
        request = b"POST /echo HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n" % 2**24 + bytes(15 << 20)
        clients = [self.send(url, request) for _ in range(98)]
        self.assertIn(b" 503 ", read_until(clients[-1], b"\r\n"))
        self.assertLess(peak_mib(server), 300)
        for client in clients:
            client.close()
        self.wait_for(lambda: self.curl(f"{url}/echo", "--data-binary", "@-", stdin=LARGE)[0] == 200)

    def test_gateway_recovers_when_nginx_comes_back_under_load(self):
        upstream = "127.0.0.1:{plain}".format(**self.ports)
        _, url = self.gateway(upstream, "--breaker-open", "500ms", "--loops", "2")
        self.assertEqual(self.curl(url)[0], 502)
        nginx = self.nginx()
        load = self.start("wrk", "-t1", "-c16", f"-d{PATIENCE}s", "--timeout", "30s", url)
        is_healthy = lambda: all(self.curl(url) == (200, b"nginx") for _ in range(10))
        for _ in range(2):
            self.wait_for(is_healthy)
            nginx.terminate()
            nginx.wait(PATIENCE)
            self.wait_for(lambda: self.curl(url)[0] == 503)
            nginx = self.nginx()
        self.wait_for(is_healthy)
        self.assertTrue(self.curl(f"{url}/large") == (200, LARGE))
        load.send_signal(2)
        report = load.stdout.read()
        self.assertIn("Non-2xx", report)
        self.assertNotIn("Socket errors", report)
        turns = rb'(?m)^phaseloop_turns_total\{loop="(\d)"\} \d+$'
        self.wait_for(lambda: re.findall(turns, self.curl(f"{url}/metrics")[1]) == [b"0", b"1"])
