"""Checks of webapp, and of WebSockets through the client and the gateway."""

import gzip
import json
import socket
import time

from kit import EXAMPLES, HERE, LARGE, PATIENCE, Peers, descriptors, peak_mib, read_until, run

TEXT = b"A line of text, as a style sheet has many.\n" * 20_000
HANDSHAKE = (
    b"GET /ws HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


class Service(Peers):
    def webapp(self, scheme="http"):
        self.site = self.dir / "site"
        self.site.mkdir(exist_ok=True)
        for name, content in {"large": LARGE, "un été.css": TEXT, "index.html": b"index", ".env": b"x"}.items():
            (self.site / name).write_bytes(content)
        flags = ["--cert", self.cert, "--key", self.key] if scheme == "https" else []
        return self.serve(EXAMPLES / "webapp", "127.0.0.1:0", "--static", self.site, *flags, scheme=scheme)

    def talk(self, url, *then):
        """Starts Node's own WebSocket client, and waits until its echoes have come."""
        node = self.start("env", f"NODE_EXTRA_CA_CERTS={self.cert}", "node", HERE / "websocket-client.js", url, *then)
        self.assertEqual(node.stdout.readline(), "echoed\n")
        return node

    def check_with_curl(self, scheme, option, version):
        process, url = self.webapp(scheme)

        def get(path, *options):
            return self.curl(url + path, option, "--path-as-is", *options)

        def field(name, path, *options):
            head = get(path, "-o", "/dev/null", "-D", "-", *options)[1].decode()
            self.assertTrue(head.startswith(f"HTTP/{version} "), head)
            return dict(line.split(": ", 1) for line in head.splitlines() if ": " in line).get(name)

        status, user = get("/users/a%20%22b%22")
        self.assertEqual((status, json.loads(user)), (200, {"id": 'a "b"'}))
        self.assertEqual(field("allow", "/users/1", "-X", "POST"), "GET, HEAD")
        self.assertEqual(field("content-length", "/static/large", "--head"), str(len(LARGE)))
        self.assertTrue(get("/static/large") == (200, LARGE))
        self.assertTrue(get("/static/large", "-r", "1000-") == (206, LARGE[1000:]))
        self.assertEqual(get("/static/large", "-r", "9999999-")[0], 416)
        self.assertEqual(get("/static/large", "-H", f"If-None-Match: {field('etag', '/static/large')}"), (304, b""))
        self.assertEqual((field("location", "/static"), get("/static/")), ("./static/", (200, b"index")))
        packed = get("/static/un%20%C3%A9t%C3%A9.css", "-H", "Accept-Encoding: gzip")[1]
        self.assertTrue(gzip.decompress(packed) == TEXT and len(packed) < len(TEXT) / 10)
        for path in ["/nowhere", "/static/.env", "/static/../key.pem", "/static/%2e%2e%2fkey.pem"]:
            self.assertEqual(get(path)[0], 404, path)
        self.assertEqual(self.curl(f"{url}/users/1", option, "--data-binary", "@-", stdin=bytes(2**24 + 1))[0], 413)

        options = ["-sSN", "--noproxy", "*", "--cacert", self.cert, option, "--compressed"]
        events = self.start("curl", *options, "-H", "Last-Event-ID: 41", f"{url}/events")
        lines = [events.stdout.readline() for _ in range(7)]
        self.assertEqual("".join(lines), ":\n\nid: 42\ndata: tick 42\n\nid: 43\ndata: tick 43\n")
        process.terminate()
        self.assertEqual((events.wait(PATIENCE), process.wait(PATIENCE)), (0, 0))

    def test_curl_in_http_1(self):
        self.check_with_curl("http", "--http1.1", "1.1")

    def test_curl_in_http_2_by_prior_knowledge(self):
        self.check_with_curl("http", "--http2-prior-knowledge", "2")

    def test_curl_in_http_2_by_alpn(self):
        self.check_with_curl("https", "--http2", "2")

    def test_nghttp_and_h2load(self):
        for scheme in ["http", "https"]:
            process, url = self.webapp(scheme)
            # Windows of 1,023 bytes, padding, and a head in several frames.
            self.assertTrue(run("nghttp", "-w10", "-W10", f"{url}/static/large") == LARGE)
            self.assertEqual(run("nghttp", "--padding=200", "--header-table-size=0", f"{url}/users/1"), b'{"id":"1"}')
            self.assertEqual(run("nghttp", "--continuation", f"{url}/users/1"), b'{"id":"1"}')
            for count, path in [(10_000, "/users/1"), (100, "/static/large")]:
                report = run("h2load", f"-n{count}", "-c4", "-m50", url + path).decode()
                self.assertIn(f"{count} succeeded, 0 failed, 0 errored", report)
                self.assertIn(f"status codes: {count} 2xx", report)
            events = self.start("nghttp", "-v", f"{url}/events")
            self.assertTrue(any("tick 1" in line for line in events.stdout))
            process.terminate()
            self.assertRegex(events.stdout.read(), r"recv GOAWAY.*\n.*error_code=NO_ERROR")
            self.assertEqual(process.wait(PATIENCE), 0)

    def test_a_huge_file_takes_little_memory(self):
        process, url = self.webapp()
        with (self.site / "huge").open("wb") as file:
            file.truncate(300 * 2**20)
        for option in ["--http1.1", "--http2-prior-knowledge"]:
            self.assertEqual(self.curl(f"{url}/static/huge", option, "-o", "/dev/null"), (200, b""))
        self.assertLess(peak_mib(process), 40)

    def test_nodes_own_websocket_client(self):
        self.assertRegex(run("node", "--version"), rb"^v24\.")
        for scheme in ["http", "https"]:
            process, url = self.webapp(scheme)
            url = url.replace("http", "ws") + "/ws"
            self.assertEqual(self.talk(url, "close").stdout.read(), "4000 clean\n")
            self.assertRegex(self.talk(url, "overflow").stdout.read(), "^1009 ")
            waiting = self.talk(url)
            process.terminate()
            self.assertEqual((waiting.stdout.read(), process.wait(PATIENCE)), ("1001 clean\n", 0))

    def test_client_against_the_ws_package(self):
        _, url = self.serve("node", HERE / "websocket-server.js", scheme="ws")
        _, gateway = self.gateway(url.removeprefix("ws://"))
        lines = "short\n\n" + "é" * 100_000 + "\n"
        for base in [url, gateway.replace("http", "ws")]:
            output = run(EXAMPLES / "websocket_client", base, stdin=f"{lines}bye\n".encode())
            self.assertTrue(output.decode() == f"in two parts\n{lines}closed with 4000\n")

    def test_gateway_passes_websockets_on_and_closes_them_in_a_drain(self):
        webapp, upstream = self.webapp()
        gateway, url = self.gateway(upstream, "--timeout=500ms")
        self.assertEqual(self.curl(f"{url}/ws")[0], 426)
        idle = descriptors(gateway)
        ws = url.replace("http", "ws") + "/ws"
        self.assertEqual(self.talk(ws, "close").stdout.read(), "4000 clean\n")
        self.wait_for(lambda: descriptors(gateway) < idle)

        foreign = self.send(url, HANDSHAKE + b"Origin: http://elsewhere\r\n\r\n")
        self.assertIn(b" 403 ", read_until(foreign, b"\r\n"))
        eager = self.send(url, HANDSHAKE + b"Origin: http://h\r\n\r\n\x81\x85\0\0\0\0early")
        self.assertIn(b" 101 ", read_until(eager, b"\x81\x05early"))
        # The gateway's timeout is for the handshake alone.
        time.sleep(1)
        eager.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in b"\x81\x84\0\0\0\0late":
            eager.sendall(bytes([byte]))
        read_until(eager, b"\x81\x04late")

        # The eager one never closes its side.
        waiting = self.talk(ws)
        gateway.terminate()
        self.assertEqual((waiting.wait(10), gateway.wait(10), webapp.poll()), (0, 0, None))

    def test_the_page_in_chromium_over_tls_and_http_2(self):
        _, url = self.webapp("https")
        seen = json.loads(run("node", HERE / "browser.js", url))
        expected = {"page": "h2", "user": ["h2", {"id": "7"}], "css": ["gzip", len(TEXT)], "echoes": ["hello", "<b>é</b>"]}
        self.assertEqual(seen, {**expected, "errors": []})
