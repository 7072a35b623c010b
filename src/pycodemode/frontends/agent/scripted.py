"""A model that is a Python function: for tests, examples and measuring a protocol. It needs no key and no network."""

import asyncio
import functools
import inspect
import json
from collections.abc import Awaitable, Callable, Sequence

from pycodemode.frontends.agent.messages import Json, ToolCall
from pycodemode.frontends.agent.model import Completion, Usage
from pycodemode.frontends.agent.provider import load_litellm

Move = str | Sequence[ToolCall]

TOKENIZER = "gpt-4o"  # o200k_base, which comes with litellm


class ScriptedModel:
    """`play(messages, tools)` gives each reply: text, or calls such as `[ScriptedModel.exec("print(1)")]`.

    Usage is litellm's count of the real request and reply, with GPT-4o's tokenizer. There is no cache and no price.
    """

    def __init__(self, play: Callable[[Sequence[Json], Sequence[Json]], Move | Awaitable[Move]]) -> None:
        self._play = play
        self._calls = 0

    @staticmethod
    def exec(code: str) -> ToolCall:
        return ToolCall("exec", {"code": code})

    async def complete(
        self, messages: Sequence[Json], tools: Sequence[Json], on_text: Callable[[str], object] | None
    ) -> Completion:
        await asyncio.to_thread(load_litellm)
        move = self._play(messages, tools)
        if inspect.isawaitable(move):
            move = await move
        message: Json = {"role": "assistant"}
        if isinstance(move, str):
            message["content"] = move
            if on_text:
                on_text(move)
        else:
            message["tool_calls"] = [self._written(call) for call in move]
        usage = Usage(1, count_request(messages, tools), _count_message(json.dumps(message)), cost=None)
        return Completion(message, usage)

    def _written(self, call: ToolCall) -> Json:
        self._calls += 1
        arguments = json.dumps(call.arguments, separators=(",", ":"), ensure_ascii=False)
        return {
            "id": f"call_{self._calls}",
            "type": "function",
            "function": {"name": call.name, "arguments": arguments},
        }


def count_request(messages: Sequence[Json], tools: Sequence[Json]) -> int:
    """What `litellm.token_counter` gives, without counting again what an earlier request held."""
    first, *rest = messages
    return _count(json.dumps(first), json.dumps(tools)) + sum(_count_message(json.dumps(each)) for each in rest)


def _count_message(message: str) -> int:
    return _count(message, "[]") - int(load_litellm().token_counter(model=TOKENIZER, messages=[]))


@functools.lru_cache(maxsize=512)
def _count(message: str, tools: str) -> int:
    counter = load_litellm().token_counter
    return int(counter(model=TOKENIZER, messages=[json.loads(message)], tools=json.loads(tools) or None))
