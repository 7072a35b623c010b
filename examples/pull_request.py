"""Review a pull request in two model turns: one script lists its files, scans the large ones and posts a comment.

    python examples/pull_request.py                  # a scripted model: no key
    python examples/pull_request.py openai/gpt-4o    # any model that litellm knows

The code host is a stand-in. For the real one, add GitHub's MCP server in its place.
"""

import asyncio
import sys
from typing import TypedDict

from pycodemode import Agent, CodeMode, Functions, Policy, ScriptedModel

PROMPT = (
    "In pull request 42, scan each file with more than 200 changed lines for TODO markers. "
    "Then post one comment that gives each marker as path:line."
)
FILES = {
    "src/orders.py": ["total += item.price"] * 310 + ["# TODO: round before adding tax"],
    "src/refunds.py": ["# TODO: refuse a second refund"] + ["ledger.append(entry)"] * 240,
    "src/catalog.py": ["names.sort()"] * 450,
    "README.md": ["TODO: a small file, which is not scanned"],
}


class ChangedFile(TypedDict):
    path: str
    changed_lines: int


def list_files(pull_request: int) -> list[ChangedFile]:
    """List the files that a pull request changes."""
    return [{"path": path, "changed_lines": len(lines)} for path, lines in FILES.items()]


def read_file(pull_request: int, path: str) -> str:
    """Read a file as the pull request leaves it."""
    return "\n".join(FILES[path])


def post_comment(pull_request: int, body: str) -> str:
    """Comment on a pull request."""
    print(f"Comment on #{pull_request}:\n{body}\n")
    return "Posted."


SCRIPT = """
files = await tools.github.list_files(pull_request=42)
large = [file["path"] for file in files if file["changed_lines"] > 200]
texts = await asyncio.gather(*(tools.github.read_file(pull_request=42, path=path) for path in large))
found = [
    f"- {path}:{number} {line}"
    for path, source in zip(large, texts)
    for number, line in enumerate(source.splitlines(), 1)
    if "TODO" in line
]
await tools.github.post_comment(pull_request=42, body="\\n".join(found))
print(f"Scanned {len(large)} of {len(files)} files, and reported {len(found)} markers.")
"""


def play(messages, tools):
    """Send the script, then repeat what it printed."""
    last = messages[-1]
    return last["content"] if last["role"] == "tool" else [ScriptedModel.exec(SCRIPT)]


async def main(model=None):
    async with CodeMode(policy=Policy(allow=["github.post_comment"])) as cm:
        await cm.add("github", Functions(list_files, read_file, post_comment))
        answer = await Agent(model or ScriptedModel(play), cm.session()).run(PROMPT)
    print(f"{answer.text.strip()}\n({answer.usage})")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:2]))
