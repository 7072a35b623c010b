"""One script edits several files, runs the tests and branches on the result. It needs no key or network."""

import asyncio
import tempfile
from pathlib import Path

from pycodemode import CodeMode, Computer, Question

PROJECT = {
    "prices.py": "def calc(net):\n    return round(net * 1.2, 2)\n",
    "cart.py": "from prices import calc\n\n\ndef total(items):\n    return sum(calc(item) for item in items)\n",
    "test_cart.py": (
        "import unittest\n\nimport cart\n\n\nclass Cart(unittest.TestCase):\n"
        "    def test_total(self):\n        self.assertEqual(cart.total([10, 5]), 18)\n"
    ),
}

# What a model might write for "rename calc to with_tax, and undo it if the tests fail".
SCRIPT = r"""
import subprocess, sys
from pathlib import Path

originals = {path: text for path in sorted(Path().glob("*.py")) if "calc" in (text := path.read_text())}
for path, text in originals.items():
    path.write_text(re.sub(r"\bcalc\b", "with_tax", text))

tests = subprocess.run([sys.executable, "-m", "unittest"], capture_output=True, text=True, timeout=60)
if tests.returncode == 0:
    print(f"Renamed in {len(originals)} files; the tests pass.")
else:
    for path, text in originals.items():
        path.write_text(text)
    print("Undone, because the tests failed:", tests.stderr[-500:])
"""


def approve(question: Question) -> str:
    """A real application would ask its user. "run" covers this tool for the rest of the script."""
    for call in question.calls:
        print(f"Approving {call.path}")
    return "run"


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in PROJECT.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        async with CodeMode(approve=approve) as cm:
            await cm.add("computer", Computer(folder))
            result = await cm.session().exec(SCRIPT)
        print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
