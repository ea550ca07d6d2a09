"""A server on loopback for OpenAI's protocol and Flow-Factory's, whose answers a test scripts."""

import base64
import io
import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image


def brightness(request):
    """An answer to Flow-Factory's request: each picture's mean, from 0 to 1."""
    files = (io.BytesIO(base64.b64decode(image)) for image in request["image"])
    return {"rewards": [np.mean(Image.open(file)) / 255 for file in files]}


@contextmanager
def serving(answer, faults=()):
    """Yields the URL and the requests so far. The first requests meet `faults`, one each.

    `answer(request)` gives a chat's text, a whole body as a dict, or a status to fail with.
    """
    requests, faults = [], list(faults)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request | {"headers": {k.lower(): v for k, v in self.headers.items()}})
            fault = faults.pop(0) if faults else None
            content = answer(request)
            fault = content if isinstance(content, int) else fault
            message = {"role": "assistant", "content": content}
            choice = {"message": message, "finish_reason": "length" if fault == "long" else "stop"}
            echo = {"error": {"message": f"refused {self.headers['Authorization']}"}}
            reply = content if isinstance(content, dict) else {"choices": [choice]}
            body = json.dumps(echo if isinstance(fault, int) else reply).encode()
            time.sleep(1.5 if fault == "slow" else 0)
            with suppress(OSError):
                self.send_response(fault if isinstance(fault, int) else 200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(body[: -5 if fault == "dropped" else None])

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
