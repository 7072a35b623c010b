"""A LangChain agent with `exec`, in a program with no event loop. Needs the langchain extra.

python examples/with_langchain.py                         # a scripted model: no key
python examples/with_langchain.py anthropic:MODEL_NAME    # any model that LangChain knows
"""

import sys

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from pycodemode import BlockingCodeMode, Functions, langchain_tool

SCRIPT = "sum(await asyncio.gather(*(tools.shop.get_total(order=n) for n in range(1, 51))))"


def get_total(order: int) -> int:
    """What an order cost."""
    return order * 10


class Scripted(BaseChatModel):
    """Sends the script, then repeats its output."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        if len(messages) == 1:
            message = AIMessage("", tool_calls=[{"id": "1", "name": "exec", "args": {"code": SCRIPT}}])
        else:
            message = AIMessage(f"They come to {messages[-1].text.strip()}.")
        return ChatResult(generations=[ChatGeneration(message=message)])


def main(model=None):
    with BlockingCodeMode() as cm:
        cm.add("shop", Functions(get_total))
        agent = create_agent(model or Scripted(), [langchain_tool(cm.session())])
        print(agent.invoke({"messages": "What do orders 1 to 50 come to?"})["messages"][-1].text)


if __name__ == "__main__":
    main(*sys.argv[1:2])
