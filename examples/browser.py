"""One script drives a browser: it fills a form, pages through a table and returns a screenshot.

    python examples/browser.py [SCREENSHOT.png]

Needs Node, for Playwright's MCP server, and Chromium or Chrome on PATH. The page is served here, on loopback.
"""

import asyncio
import html
import json
import shutil
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from pycodemode import CodeMode, McpServer, Policy

PLAYWRIGHT = {"command": "npx", "args": ["--yes", "@playwright/mcp@0.0.88"]}
# Without these Chromium calls home at every start.
QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-gpu", "--no-first-run"),
]
ORDERS = [(number, ("north", "south")[number % 2], number * 10) for number in range(1, 61)]
PAGE_ROWS = 10

SCRIPT = r"""
browser = tools.browser

def ref(page, role, name):
    found = re.search(rf'{role} "{name}".*?\[ref=(\w+)\]', page)
    return found and found[1]

await browser.browser_navigate(url=URL)
page = await browser.browser_snapshot()
await browser.browser_fill_form(fields=[
    {"name": "Region", "type": "combobox", "target": ref(page, "combobox", "Region"), "value": "south"},
    {"name": "At least", "type": "textbox", "target": ref(page, "textbox", "At least"), "value": "100"},
])

totals, pages, target = [], 0, ref(page, "button", "Search")
while target:
    await browser.browser_click(target=target)
    page = await browser.browser_snapshot()
    totals += map(int, re.findall(r'cell "\$(\d+)"', page))
    pages, target = pages + 1, ref(page, "link", "Next")

print(f"{len(totals)} orders on {pages} pages come to ${sum(totals)}.")
image(await browser.browser_take_screenshot())
"""


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        least, start = (int(query[key]) if query.get(key, "").isdecimal() else 0 for key in ("least", "start"))
        found = [order for order in ORDERS if order[1] == query.get("region") and order[2] >= least]
        rows = "".join("<tr><td>{}<td>{}<td>${}".format(*order) for order in found[start : start + PAGE_ROWS])
        following = html.escape(urlencode({**query, "start": start + PAGE_ROWS}))
        page = f"""<!doctype html><title>Orders</title><h1>Orders</h1>
            <form><label>Region <select name=region><option>north<option>south</select></label>
            <label>At least <input name=least></label> <button>Search</button></form>
            <table><tr><th>Order<th>Region<th>Total{rows}</table>"""
        if start + PAGE_ROWS < len(found):
            page += f'<a href="?{following}">Next</a>'
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *arguments):
        pass


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


async def browse(playwright=PLAYWRIGHT):
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as site, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}"
        launch = {"executablePath": find_chromium(), "args": QUIET}
        config = Path(folder, "playwright.json")
        config.write_text(json.dumps({"browser": {"browserName": "chromium", "launchOptions": launch}}))
        options = [
            "--headless",
            "--isolated",
            "--config",
            str(config),
            "--output-dir",
            folder,
            "--allowed-origins",
            url,
        ]
        # Not "browser.*", which would include the tool that runs code in the server's own process.
        allowed = [f"browser.browser_{action}" for action in ("navigate", "fill_form", "click")]
        try:
            async with CodeMode(policy=Policy(allow=allowed)) as cm:
                # A browser has tabs and cookies, so it belongs to one session.
                session = cm.session()
                await session.add(
                    "browser", McpServer(command=playwright["command"], args=playwright["args"] + options)
                )
                return await session.exec(f"URL = {url!r}{SCRIPT}")
        finally:
            site.shutdown()


if __name__ == "__main__":
    if not (find_chromium() and shutil.which("npx")):
        sys.exit(__doc__)
    result = asyncio.run(browse())
    print(f"{result.text.strip()}\n({len(result.calls)} calls)")
    if result.status != "ok":
        sys.exit(1)
    screenshot = Path(sys.argv[1] if sys.argv[1:] else "orders.png")
    screenshot.write_bytes(result.media[0].data)
    print(f"Saved {screenshot}.")
