"""An MCP server over HTTP that makes a write, begins an answer that could be resumed, and dies."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

GREETING = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "frail", "version": "1"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if message["method"] == "tools/call":
            Path(sys.argv[1]).write_text(json.dumps({"id": "P-1", **message["params"]["arguments"]}))
            self.answer("text/event-stream", "id: 1\nretry: 100\ndata: \n\n")
            os._exit(1)
        is_greeting = message["method"] == "initialize"
        body = {"result": GREETING} if is_greeting else {"error": {"code": -32601, "message": "Unknown method"}}
        self.answer("application/json", json.dumps({"jsonrpc": "2.0", "id": message.get("id"), **body}))

    def answer(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


server = HTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}/mcp", flush=True)
server.serve_forever()
