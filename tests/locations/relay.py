"""Stands between the product and a store's server, to page its listings and to break or hold up requests."""

import contextlib
import html
import http.client
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

_OWN_HEADERS = {"connection", "transfer-encoding", "keep-alive", "content-length"}


@dataclass
class Rule:
    """`action` is `hold` (until `released`), `refuse`, `cut` (half of the body) or `lose` (the answer)."""

    action: str
    pattern: str
    times: int = 1
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)


class Relay(ThreadingHTTPServer):
    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port, self.rules, self.requests, self.page_size = upstream_port, [], [], None
        self.headers = []
        # The S3 server checks a condition and writes in two steps, where S3 takes one.
        self.one_at_a_time = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def rule(self, action, pattern, times=1):
        """`pattern` is searched for in `METHOD path`."""
        self.rules.append(Rule(action, pattern, times))
        return self.rules[-1]

    def close(self):
        for rule in self.rules:
            rule.released.set()
        self.shutdown()
        self.server_close()

    def take_rule(self, request):
        with self.one_at_a_time:
            self.requests.append(request)
            for rule in self.rules:
                if rule.times and re.search(rule.pattern, request):
                    rule.times -= 1
                    rule.reached.set()
                    return rule
        return Rule("pass", "")


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.headers.append(self.headers)
        rule = self.server.take_rule(f"{self.command} {self.path}")
        if rule.action == "hold":
            rule.released.wait()
        if rule.action == "refuse":
            # As real stores do, it repeats what it was sent.
            text = f"<Error><Code>AccessDenied</Code><Sent>{self.path} {self.headers}</Sent></Error>".encode()
            return self.answer(403, [], text, len(text))
        if "comp=batch" in self.path:
            return self.delete_singly(body.decode())
        answer, content = self.forward(body)
        if rule.action == "lose":
            return self.answer(503, [], b"", 0)
        length = answer.getheader("Content-Length", 0) if self.command == "HEAD" else len(content)
        sent = content[: len(content) // 2] if rule.action == "cut" else content
        return self.answer(answer.status, answer.getheaders(), sent, length)

    def delete_singly(self, batch):
        """Azurite fails on a batch that has a shared access signature, so its requests go one by one."""
        parts = []
        for number, path in enumerate(re.findall(r"DELETE (\S+) HTTP", batch)):
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
            ) as upstream:
                upstream.request("DELETE", "/" + path.lstrip("/"))
                answer = upstream.getresponse()
            head = f"--part\r\nContent-Type: application/http\r\nContent-ID: {number}"
            parts.append(
                f"{head}\r\n\r\nHTTP/1.1 {answer.status} {answer.reason}\r\nContent-Length: 0\r\n\r\n"
            )
        content = "".join([*parts, "--part--\r\n"]).encode()
        return self.answer(202, [("Content-Type", "multipart/mixed; boundary=part")], content, len(content))

    def forward(self, body):
        path, size = self.path, self.server.page_size
        if size and re.search("list-type=2|comp=list", path):
            path += f"&max-keys={size}" if "list-type" in path else f"&maxresults={size}"
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        with self.server.one_at_a_time:
            upstream.request(self.command, path, body, dict(self.headers))
            answer = upstream.getresponse()
            content = answer.read()
        upstream.close()
        # Azure starts a listing at `startFrom`, which Azurite does not know.
        if start := parse_qs(urlsplit(path).query).get("startFrom"):
            blobs = re.compile(rb"<Blob><Name>(.*?)</Name>.*?</Blob>", re.DOTALL)
            content = blobs.sub(
                lambda blob: blob[0] if html.unescape(blob[1].decode()) >= start[0] else b"", content
            )
        return answer, content

    def answer(self, status, headers, content, length):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _OWN_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", str(length))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
