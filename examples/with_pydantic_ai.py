"""A Pydantic AI agent with `exec`. Needs the pydantic-ai extra.

python examples/with_pydantic_ai.py                  # a scripted model: no key
python examples/with_pydantic_ai.py openai:gpt-4o    # any model that Pydantic AI knows
"""

import asyncio
import sys

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from pycodemode import CodeMode, Functions, pydantic_ai_tool

SCRIPT = "sum(await asyncio.gather(*(tools.shop.get_total(order=n) for n in range(1, 51))))"


def get_total(order: int) -> int:
    """What an order cost."""
    return order * 10


def play(messages, info):
    """Send the script, then repeat its output."""
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("exec", {"code": SCRIPT})])
    return ModelResponse([TextPart(f"They come to {messages[-1].parts[0].content.strip()}.")])


async def main(model=None):
    async with CodeMode() as cm:
        await cm.add("shop", Functions(get_total))
        agent = Agent(model or FunctionModel(play), tools=[pydantic_ai_tool(cm.session())])
        print((await agent.run("What do orders 1 to 50 come to?")).output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:2]))
