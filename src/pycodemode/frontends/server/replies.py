"""What a call can come back with, in a form that one replica can hand to another."""

import base64
import hashlib
import json
import mimetypes
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from pycodemode import Media, Question, Result
from pycodemode.frontends.cli.terminal import printable

Json = dict[str, Any]

# A longer question is left to `pycodemode approve`: cutting it would have a person approve what they never saw.
MAX_QUESTION_CHARS = 100_000

NOTHING_TO_COLLECT = "No script is running or paused."

_SCOPES: dict[str, bool | Literal["run", "session", "always"]] = {
    "these calls": True,
    "these tools, for this script": "run",
    "these tools, for this session": "session",
    "these tools, always": "always",
}
_APPROVAL_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "string", "title": "Approve", "enum": [*_SCOPES], "default": "these calls"}},
}


class Ask(msgspec.Struct):
    """A question for the client's user: whether calls may run, or whatever a tool's server wants to know."""

    kind: Literal["approval", "relayed"]
    id: str
    params: Json  # of MCP's elicitation


class Reply(msgspec.Struct):
    """The end of one script. With no `blocks`, at most some notes for the next."""

    blocks: list[str | Media] = []
    failed: bool = False
    paused: bool = False
    notes: str = ""  # also in `blocks`, if there are any
    approval: Ask | None = None


def reply_of(result: Result) -> Reply:
    approval = _approval(result.question) if result.question else None
    failed = result.status in ("rejected", "error")
    return Reply(result.blocks, failed, result.status == "paused", result.notes, approval)


def refusal(text: str) -> Reply:
    return Reply([text], failed=True)


def _approval(question: Question) -> Ask | None:
    count = "1 call needs" if len(question.calls) == 1 else f"{len(question.calls):,} calls need"
    calls = [f"{call.path} {json.dumps(call.arguments, ensure_ascii=False)}" for call in question.calls]
    script = [f"| {line}" for line in question.code.splitlines()]
    message = "\n".join([f"{count} your approval:", *calls, "", "The script:", *script])
    if len(message) > MAX_QUESTION_CHARS:
        return None
    params = {"mode": "form", "message": printable(message), "requestedSchema": _APPROVAL_FORM}
    return Ask("approval", question.id, params)


def decision_of(answer: Json) -> bool | Literal["run", "session", "always"] | None:
    """None, for a dismissed form or a choice that it did not offer, leaves the run paused."""
    if answer.get("action") != "accept":
        return False if answer.get("action") == "decline" else None
    choice = (answer.get("content") or {}).get("approve", "these calls")
    return _SCOPES.get(choice) if isinstance(choice, str) else None


def joined(replies: Sequence[Reply]) -> Reply:
    """One reply for all that the model has not yet read, oldest first."""
    if len(replies) == 1 and replies[0].blocks:
        return replies[0]
    scripts = [reply for reply in replies if reply.blocks]
    blocks: list[str | Media] = []
    for reply in scripts[:-1]:
        blocks += ["Result of an earlier script:", *reply.blocks]
    if scripts:
        blocks += ["Result of this call:", *scripts[-1].blocks] if blocks else scripts[-1].blocks
    blocks += (reply.notes for reply in replies if reply.notes and not reply.blocks)
    return Reply(blocks or [NOTHING_TO_COLLECT], failed=bool(scripts) and scripts[-1].failed)


def content_of(blocks: Sequence[str | Media]) -> list[Json]:
    """Neighbouring texts become one, since some clients show only the first and others run them together."""
    content: list[Json] = []
    for block in blocks:
        if isinstance(block, Media):
            content.append(_media(block))
        elif content and content[-1]["type"] == "text":
            content[-1]["text"] = content[-1]["text"].removesuffix("\n") + "\n" + block
        else:
            content.append({"type": "text", "text": block})
    return content


def _media(media: Media) -> Json:
    kind, data = media.mime_type.partition("/")[0], base64.b64encode(media.data).decode()
    if kind in ("image", "audio"):
        return {"type": kind, "data": data, "mimeType": media.mime_type}
    name = hashlib.sha256(media.data).hexdigest()[:16] + (mimetypes.guess_extension(media.mime_type) or "")
    resource = {"uri": f"pycodemode://media/{name}", "mimeType": media.mime_type, "blob": data}
    return {"type": "resource", "resource": resource}
