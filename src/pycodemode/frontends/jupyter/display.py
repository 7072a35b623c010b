"""Putting a result on the page."""

from typing import Any

from IPython.display import display

from pycodemode import Media, Result
from pycodemode.frontends.cli.terminal import printable
from pycodemode.frontends.exec_tool import encoded
from pycodemode.frontends.jupyter import views

# Every notebook viewer shows these by itself, trusted or not.
_NATIVE = ("image/png", "image/jpeg")


def media_bundle(media: Media) -> dict[str, Any]:
    if media.mime_type in _NATIVE:
        return {"text/plain": repr(media), media.mime_type: encoded(media)}
    return {"text/plain": repr(media), "text/html": views.media_html(media)}


def _publish(bundle: dict[str, Any]) -> None:
    display(bundle, raw=True)  # type: ignore[no-untyped-call]


def show(result: Result, code: str = "") -> None:
    """What the model would read, then the calls. With the script's `code`, lines at fault are marked."""
    for block in result.shown:
        if isinstance(block, str):
            print(printable(block.replace("\r\n", "\n")).removesuffix("\n"), flush=True)
        else:
            _publish(media_bundle(block))
    if result.report:
        html = views.report_html(result.status, result.report, code, result.faults)
        _publish({"text/plain": printable(result.report), "text/html": html})
    if result.calls:
        html = views.timeline_html(result.calls)
        _publish({"text/plain": views.calls_text(result.calls), "text/html": html})
