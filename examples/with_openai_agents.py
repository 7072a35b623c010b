"""An agent of the OpenAI Agents SDK with `exec`. Needs the openai-agents extra.

python examples/with_openai_agents.py           # a scripted model: no key
python examples/with_openai_agents.py gpt-4o    # needs OPENAI_API_KEY
"""

import asyncio
import json
import sys

from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from pycodemode import CodeMode, Functions, openai_agents_tool

SCRIPT = "sum(await asyncio.gather(*(tools.shop.get_total(order=n) for n in range(1, 51))))"


def get_total(order: int) -> int:
    """What an order cost."""
    return order * 10


class Scripted(Model):
    """Sends the script, then repeats its output."""

    async def get_response(self, system_instructions, input, *args, **options):
        if len(input) == 1:
            arguments = json.dumps({"code": SCRIPT})
            item = ResponseFunctionToolCall(type="function_call", call_id="1", name="exec", arguments=arguments)
        else:
            words = f"They come to {input[-1]['output'].strip()}."
            text = ResponseOutputText(type="output_text", text=words, annotations=[])
            item = ResponseOutputMessage(type="message", id="2", role="assistant", status="completed", content=[text])
        return ModelResponse([item], Usage(), None)

    def stream_response(self, *args, **options):
        raise NotImplementedError("The scripted model does not stream.")


async def main(model=None):
    async with CodeMode() as cm:
        await cm.add("shop", Functions(get_total))
        agent = Agent(name="Clerk", model=model or Scripted(), tools=[openai_agents_tool(cm.session())])
        run = await Runner.run(agent, "What do orders 1 to 50 come to?", run_config=RunConfig(tracing_disabled=True))
        print(run.final_output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:2]))
