"""A REST API as tools, from its OpenAPI document. Needs no key: the API runs on loopback, in this process.

python examples/rest_api.py
"""

import asyncio
import json
import secrets
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from pycodemode import CodeMode, OpenApi, Policy

TOKEN = secrets.token_hex(16)
STOCK = {"bolt M6": 4, "nut M6": 250, "washer 1/4": 9}

PART = {"$ref": "#/components/schemas/Part"}
DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Stockroom", "version": "1"},
    "paths": {
        "/parts": {
            "get": {
                "operationId": "list_parts",
                "summary": "Every part, with its stock.",
                "responses": {"200": {"content": {"application/json": {"schema": {"type": "array", "items": PART}}}}},
            }
        },
        "/parts/{name}": {
            "put": {
                "operationId": "set_stock",
                "summary": "Set how many of a part are in stock.",
                "parameters": [{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}],
                "requestBody": {"required": True, "content": {"application/json": {"schema": PART}}},
                "responses": {"200": {"content": {"application/json": {"schema": PART}}}},
            }
        },
    },
    "components": {
        "schemas": {
            "Part": {
                "type": "object",
                "properties": {"name": {"type": "string", "readOnly": True}, "stock": {"type": "integer"}},
                "required": ["name", "stock"],
            }
        }
    },
}

SCRIPT = """
low = [part for part in await tools.stockroom.list_parts() if part["stock"] < 10]
filled = await asyncio.gather(*(tools.stockroom.set_stock(name=part["name"], stock=100) for part in low))
print("Restocked:", ", ".join(part["name"] for part in filled))
"""


class Stockroom(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.authorized():
            self.answer([{"name": name, "stock": stock} for name, stock in STOCK.items()])

    def do_PUT(self):
        if self.authorized():
            name = unquote(self.path.removeprefix("/parts/"))
            STOCK[name] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["stock"]
            self.answer({"name": name, "stock": STOCK[name]})

    def authorized(self):
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            return True
        self.send_error(401)
        return False

    def answer(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


async def main(base_url, state):
    # The token stays on the host. GET runs unasked, and the policy lets this one write run too.
    api = OpenApi(DOCUMENT, base_url=base_url, headers={"Authorization": f"Bearer {TOKEN}"})
    async with CodeMode(policy=Policy(allow=["stockroom.set_stock"]), state=state) as cm:
        await cm.add("stockroom", api)
        print(cm.search("set stock")[0].declaration, end="\n\n")
        result = await cm.session().exec(SCRIPT)
        print(result.text)


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Stockroom) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        asyncio.run(main(f"http://127.0.0.1:{server.server_port}", folder))
        server.shutdown()
