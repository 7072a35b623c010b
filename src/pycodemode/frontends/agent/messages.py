"""A conversation's messages, in OpenAI's chat shape, which litellm translates for each provider."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from pycodemode import Media

Json: TypeAlias = dict[str, Any]
Blocks: TypeAlias = Sequence["str | Media"]

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_QUOTED_CHARS = 200


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Json
    id: str = ""


def function(name: str, description: str, parameters: Json) -> Json:
    """A tool's definition."""
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def tool_message(call_id: str, blocks: Blocks) -> Json:
    """The reply to a call. Providers refuse an empty one."""
    parts = [_part(block) for block in blocks if not isinstance(block, str) or block.strip()]
    if all(part["type"] == "text" for part in parts):
        text = "\n".join(part["text"] for part in parts)
        return {"role": "tool", "tool_call_id": call_id, "content": text or "(no output)"}
    return {"role": "tool", "tool_call_id": call_id, "content": parts}


def _part(block: str | Media) -> Json:
    if isinstance(block, str):
        # A lone surrogate cannot be sent as UTF-8, and would fail every later request.
        return {"type": "text", "text": block.encode(errors="backslashreplace").decode()}
    url = f"data:{block.mime_type};base64,{base64.b64encode(block.data).decode()}"
    if block.mime_type in IMAGE_TYPES:
        return {"type": "image_url", "image_url": {"url": url}}
    if block.mime_type == "application/pdf":
        return {"type": "file", "file": {"file_data": url, "filename": "result.pdf"}}
    return {"type": "text", "text": f"[{block.mime_type}, {len(block.data):,} bytes: a reply cannot carry this type]"}


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def mend_calls(message: Json, *, cut_off: bool) -> list[Json]:
    """Empty the arguments that are no JSON object, and give the replies to those calls.

    Left in the history, they would make Anthropic refuse every later request.
    """
    replies = []
    for call in message.get("tool_calls") or ():
        sent = call["function"].get("arguments") or ""
        fault = _fault_in(sent)
        if fault or not sent.strip():
            call["function"]["arguments"] = "{}"
        if fault:
            fix = "Your reply hit the output limit: send less at once." if cut_off else "Send the call again."
            text = f"Nothing ran: the arguments are {fault}. {fix} They began: {sent[:_QUOTED_CHARS]}"
            replies.append(tool_message(call["id"], [text]))
    return replies


def _fault_in(arguments: str) -> str | None:
    try:
        return None if isinstance(json.loads(arguments.strip() or "{}"), dict) else "not a JSON object"
    except (ValueError, RecursionError) as error:
        return f"not valid JSON ({error})"


def unanswered(messages: Sequence[Json]) -> list[ToolCall]:
    """The calls of the model's last message that have no reply yet."""
    answered = set()
    for message in reversed(messages):
        if message["role"] != "tool":
            return [
                ToolCall(call["function"]["name"] or "", json.loads(call["function"]["arguments"]), call["id"])
                for call in message.get("tool_calls") or ()
                if call["id"] not in answered
            ]
        answered.add(message["tool_call_id"])
    return []
