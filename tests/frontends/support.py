"""A host with a few tools, and a model provider on loopback, for the tests of every frontend."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import Canned

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4 a short report"
WAV = b"RIFF\0\0\0\0WAVE a short sound"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"/>'

SHOW_MEDIA = f"print('before')\nimage({PNG!r})\nmedia({PDF!r})\naudio({WAV!r})\nimage({SVG!r})\nprint('after')"
WRITE = "await tools.shop.refund(order=7)"


def b64(data):
    return base64.b64encode(data).decode()


def shop():
    schema = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
    return Canned([{"name": name, "inputSchema": schema} for name in ("get_order", "refund")])


class MockProvider(ThreadingHTTPServer):
    """Speaks four APIs. Each of `turns` is the model's text, or a list of its calls as (name, arguments)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns, self.requests = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def runs(*scripts):
    return [("exec", {"code": code}) for code in scripts]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        turn = self.server.turns.pop(0)
        text, calls = (turn, []) if isinstance(turn, str) else (None, turn)
        calls = [(f"call_{len(self.server.requests)}_{n}", *call) for n, call in enumerate(calls)]
        speak = next(speak for ending, speak in _APIS.items() if self.path.endswith(ending))
        body = json.dumps({"id": f"reply_{len(self.server.requests)}", "model": "mock", **speak(text, calls)}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


def _written(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _chat(text, calls):
    tool_calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": _written(arguments)}}
        for id, name, arguments in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"object": "chat.completion", "created": 1, "choices": [choice]}


def _responses(text, calls):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    output = [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": _written(arguments)}
        for id, name, arguments in calls
    ] or [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}]
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return {"object": "response", "created_at": 1, "status": "completed", "output": output, **settings}


def _anthropic(text, calls):
    content = [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
    return {
        "type": "message",
        "role": "assistant",
        "content": content or [{"type": "text", "text": text}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def _gemini(text, calls):
    parts = [{"functionCall": {"id": id, "name": name, "args": arguments}} for id, name, arguments in calls]
    return {"candidates": [{"content": {"role": "model", "parts": parts or [{"text": text}]}, "finishReason": "STOP"}]}


_APIS = {"/completions": _chat, "/responses": _responses, "/messages": _anthropic, ":generateContent": _gemini}
