"""peers.py EXAMPLES [TESTS]: the checks that .ci/http-peers runs."""

import http.client
import json
import os
import random
import re
import resource
import select
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).parent
EXAMPLES = Path(sys.argv.pop(1))
PATIENCE = 60
LARGE = random.Random(1).randbytes(3_000_000)
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{}}
http {{
    access_log off; root .;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location = / {{ if ($request_method = BREW) {{ return 501; }} return 200 nginx; }}
        location = /busy {{ return 429; }}
        location = /broken {{ error_page 500 /huge; return 500; }}
        location = /hops {{ return 200 "$http_via, $http_max_forwards"; }}
        location = /trailer {{ add_trailer x-sum 7; return 200 summed; }}
        location /files/ {{ dav_methods PUT; create_full_put_path on; client_max_body_size 0; }}
        location = /count {{ return 200 $connection_requests; }}
        location = /chunked {{ ssi on; ssi_types *; return 200 chunked; }}
    }}
}}
"""


def run(*command, stdin=b""):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, timeout=PATIENCE, check=True).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) / 1024


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def read_until(client, end):
    received = b""
    while end not in received:
        received += (piece := client.recv(65536))
        assert piece, f"the connection ended after {received[-200:]}"
    return received


class Peers(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cert, self.key = self.dir / "cert.pem", self.dir / "key.pem"
        options = """-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"""
        command = ["openssl", "req", *options.split(), "-keyout", self.key, "-out", self.cert]
        subprocess.run(command, check=True, capture_output=True)
        self.ports = {"plain": free_port(), "secure": free_port()}
        (self.dir / "nginx.conf").write_text(NGINX.format(**self.ports))
        (self.dir / "large").write_bytes(LARGE)

    def start(self, *command):
        process = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(process.kill)
        return process

    def serve(self, *command, scheme="http"):
        process = self.start(*command)
        address = re.fullmatch(r"listening on (\S+)\n", process.stdout.readline())[1]
        return process, f"{scheme}://{address}"

    def gateway(self, upstream, *flags):
        return self.serve(EXAMPLES / "gateway", "127.0.0.1:0", upstream, *flags)

    def nginx(self):
        process = self.start("nginx", "-e", "stderr", "-p", self.dir, "-c", "nginx.conf")
        self.wait_for(lambda: accepts(self.ports["secure"]))
        return process

    def gateway_to_nginx(self, *flags):
        self.nginx()
        return self.gateway("127.0.0.1:{plain}".format(**self.ports), *flags)

    def send(self, url, request):
        client = self.enterContext(socket.create_connection(("127.0.0.1", url.rsplit(":")[-1]), PATIENCE))
        client.sendall(request)
        return client

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.02)

    def curl(self, url, *options, stdin=b""):
        common = ["-sS", "--noproxy", "*", "--cacert", self.cert, "-w", "%{http_code}"]
        output = run("curl", *common, *options, url, stdin=stdin)
        return int(output[-3:]), output[:-3]

    def fetch(self, base, *requests):
        words = [word for it in requests for word in it.replace(" ", f" {base}").split()]
        output, responses = run(EXAMPLES / "fetch", self.cert, *words, stdin=LARGE), []
        while output:
            line, output = output.split(b"\n", 1)
            status, length = map(int, line.split())
            responses.append((status, output[:length]))
            output = output[length:]
        return responses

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


unittest.main(verbosity=2)
