"""What the checks against real peers share. The first argument is the folder of the examples."""

import os
import random
import re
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
        location = /moved {{ return 302 /packed; }}
        location = /packed {{ gzip on; gzip_types *; alias large; }}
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
