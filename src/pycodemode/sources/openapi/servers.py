"""Where each operation is sent, and the one origin that gets the credentials."""

from urllib.parse import urljoin, urlsplit

from pycodemode.sources.openapi.document import Document, as_dict, as_list, as_text
from pycodemode.sources.openapi.errors import BadDocument
from pycodemode.sources.openapi.routes import VARIABLE


def origin(url: str) -> str | None:
    """The scheme, host and port, in one spelling. None unless it is a valid HTTP URL."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    usual = {"http": 80, "https": 443}.get(parts.scheme)
    if not usual or not host or not url.isprintable() or any(char in parts.netloc for char in "\\{} "):
        return None
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{'' if port in (None, usual) else f':{port}'}"


def without_credentials(url: str) -> str:
    """A valid HTTP URL with no user, query or fragment."""
    return f"{origin(url)}{urlsplit(url).path}"


class Servers:
    def __init__(self, document: Document, base_url: str | None, document_url: str | None) -> None:
        self._stated = _first_url(document.root.get("servers"))
        home = base_url or _join(document_url or "", self._stated or "/")
        if not origin(home):
            stated = f"its server, {self._stated!r}, is not a whole HTTP URL" if self._stated else "it names no server"
            raise BadDocument(f"needs base_url, since {stated}.")
        self.home = without_credentials(home).rstrip("/")

    def is_home(self, url: str) -> bool:
        return origin(url) == origin(self.home)

    def choose(self, servers: object) -> str:
        """The server of an operation that may name its own. One at the document's origin moves with `base_url`."""
        url = _first_url(servers)
        if not url or url.rstrip("/") == self._stated.rstrip("/"):
            return self.home
        url = _join(f"{self.home}/", url)
        if not origin(url):
            raise BadDocument("has a server that is not an HTTP URL.")
        if origin(url) == origin(self._stated):
            url = f"{origin(self.home)}{urlsplit(url).path}"
        return without_credentials(url).rstrip("/")


def _first_url(servers: object) -> str:
    server = as_dict(next(iter(as_list(servers)), None))
    variables = as_dict(server.get("variables"))
    return VARIABLE.sub(
        lambda found: str(as_dict(variables.get(found[1])).get("default", found[0])), as_text(server.get("url"))
    )


def _join(base: str, url: str) -> str:
    try:
        return urljoin(base, url)
    except ValueError:
        return ""
