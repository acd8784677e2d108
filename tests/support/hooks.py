"""An HTTP server on loopback that keeps what is posted to it."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def listening(answer=lambda request: b""):
    """While `status` is no success, requests go to `refused` and not to `taken`. An answer may be (status, body)."""
    hook = SimpleNamespace(status=200, taken=[], refused=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), hook.status
            request = SimpleNamespace(path=self.path, headers=dict(self.headers), body=body)
            (hook.taken if status < 300 else hook.refused).append(request)
            reply = answer(request)
            status, reply = reply if isinstance(reply, tuple) else (status, reply)
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hook.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()
