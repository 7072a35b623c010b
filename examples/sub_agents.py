"""Sub-agents: a script asks another model about each ticket at once, and hands the answers to another tool.

    python examples/sub_agents.py                                     # scripted models: no key
    python examples/sub_agents.py openai/gpt-4o openai/gpt-4o-mini    # the agent's model, then the sub-agents'

Neither the tickets nor the answers pass through the first model's context.
"""

import asyncio
import os
import sys
from typing import TypedDict

from pycodemode import Agent, CodeMode, Functions, Limits, Policy, ScriptedModel

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or importing litellm fetches a price list

PROMPT = "Have a sub-agent classify each ticket as billing, bug or question, and label the ticket with its answer."
TICKETS = {
    "T-1": "We were charged twice for March.",
    "T-2": "The export button crashes the page.",
    "T-3": "Is there an API for invitations?",
}


class Ticket(TypedDict):
    id: str
    body: str


def list_tickets() -> list[Ticket]:
    """List the tickets that have no label yet."""
    return [{"id": id, "body": body} for id, body in TICKETS.items()]


def label_ticket(id: str, label: str) -> str:
    """Give a ticket its label."""
    print(f"{id}: {label}")
    return "Labelled."


def sub_agents(model):
    async def ask(prompt: str) -> str:
        """Ask a sub-agent, which sees only this prompt, and get its reply."""
        import litellm

        guess = "billing" if "charged" in prompt else "bug" if "crashes" in prompt else "question"
        options = {"model": model} if model else {"model": "openai/gpt-4o-mini", "mock_response": guess}
        response = await litellm.acompletion(messages=[{"role": "user", "content": prompt}], **options)
        return response.choices[0].message.content or ""

    return Functions(ask, max_concurrent=8)


SCRIPT = """
async def triage(ticket):
    label = await tools.models.ask(prompt=f"Reply with one word, billing, bug or question: {ticket['body']}")
    await tools.helpdesk.label_ticket(id=ticket["id"], label=label.strip().lower())

tickets = await tools.helpdesk.list_tickets()
await asyncio.gather(*map(triage, tickets))
print(f"Labelled {len(tickets)} tickets.")
"""


def play(messages, tools):
    """Send the script, then repeat what it printed."""
    last = messages[-1]
    return last["content"] if last["role"] == "tool" else [ScriptedModel.exec(SCRIPT)]


async def main(model=None, sub_agent_model=None):
    # Each `ask` costs money, so a script may make only so many calls.
    policy, limits = Policy(allow=["models.ask", "helpdesk.label_ticket"]), Limits(calls=50)
    async with CodeMode(policy=policy, limits=limits) as cm:
        await cm.add("helpdesk", Functions(list_tickets, label_ticket))
        await cm.add("models", sub_agents(sub_agent_model or model))
        answer = await Agent(model or ScriptedModel(play), cm.session()).run(PROMPT)
    print(f"{answer.text.strip()}\n({answer.usage})")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3]))
