"""A loopback HTTP proxy that records requests and does what real servers rarely do."""

import http.client
import json
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

HOP_BY_HOP = {"connection", "content-length", "expect", "keep-alive", "transfer-encoding"}


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_json(cls, status: int, document: object) -> Self:
        return cls(status, json.dumps(document).encode(), {"content-type": "application/json"})

    def json(self) -> Any:
        return json.loads(self.body)


Forward = Callable[[Request], Response]
Rule = Callable[[Request, Forward], Response | None]
"""Answers a request, with the real server's help or not. None hangs up without an answer."""


def pass_through(request: Request, forward: Forward) -> Response:
    return forward(request)


class Proxy:
    """Stands in front of `upstream`. Assign `rule` to interfere."""

    def __init__(
        self, upstream: str, rule: Rule = pass_through, tls: ssl.SSLContext | None = None
    ) -> None:
        self.rule = rule
        self.requests: list[Request] = []
        self._upstream = urlsplit(upstream).netloc
        self._failures: list[Exception] = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        if self._failures:
            raise ExceptionGroup("a proxy rule failed", self._failures)

    def _answer(self, request: Request) -> Response | None:
        self.requests.append(request)
        try:
            return self.rule(request, self._forward)
        except Exception as failure:
            self._failures.append(failure)
            return None

    def _forward(self, request: Request) -> Response:
        # The Host header stays as the client sent it, so that its signature still holds.
        headers = {k: v for k, v in request.headers.items() if k not in HOP_BY_HOP}
        connection = http.client.HTTPConnection(self._upstream, timeout=120)
        try:
            connection.request(request.method, request.target, request.body or None, headers)
            reply = connection.getresponse()
            return Response(
                reply.status, reply.read(), {k.lower(): v for k, v in reply.getheaders()}
            )
        finally:
            connection.close()


class _Server(ThreadingHTTPServer):
    answer: Callable[[Request], Response | None]
    request_queue_size = 256

    def handle_error(self, *_: object) -> None:
        """Killed clients hang up in mid-request."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        body = self.rfile.read(length)
        whole = len(body) == length
        request = Request(self.command, self.path, headers, body)
        response = self.server.answer(request) if whole else None
        if response is None:
            self.close_connection = True
            return
        self.send_response_only(response.status)
        for name, value in response.headers.items():
            if name not in HOP_BY_HOP:
                self.send_header(name, value)
        head = self.command == "HEAD"
        size = response.headers.get("content-length", "0") if head else str(len(response.body))
        self.send_header("content-length", size)
        self.end_headers()
        if not head:
            self.wfile.write(response.body)

    do_CONNECT = do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = _serve

    def log_message(self, *_: Any) -> None:
        pass
