import asyncio
import inspect
import runpy

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("name", ["providers", "with_pydantic_ai", "with_langchain", "with_openai_agents", "blocking"])
def test_an_example_needs_no_key(name, capsys):
    if inspect.iscoroutine(work := runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]()):
        asyncio.run(work)
    assert "They come to 12750." in capsys.readouterr().out
