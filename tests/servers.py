"""Local HTTP servers that replace external services."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def serve_http(handle_request):
    """Start a server on the loopback address, and yield its URL.

    Args:
        handle_request: Takes a request with `method`, `path`, `query`, `headers` and `body`.
            Returns a status, a body (bytes, or a value to send as JSON) and optionally headers.
    """

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url = urlsplit(self.path)
            request = SimpleNamespace(
                method=self.command,
                path=url.path,
                query=dict(parse_qsl(url.query)),
                headers=self.headers,
                body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
            )
            status, body, *headers = handle_request(request)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

        do_GET = do_HEAD = do_POST = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def record_webhook_calls(monkeypatch):
    """Point runs at a local webhook, and yield the list of the JSON bodies that it receives."""
    calls = []

    def record_call(request):
        calls.append(json.loads(request.body))
        return 200, None

    with serve_http(record_call) as url, monkeypatch.context() as patch:
        patch.setenv("URBANLENS_WEBHOOK_URL", url)
        yield calls
