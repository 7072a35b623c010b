import runpy

from tests.real_servers import playwright
from tests.support import ROOT, require


async def test_one_script_fills_a_form_pages_through_a_table_and_takes_a_screenshot():
    example = runpy.run_path(str(ROOT / "examples" / "browser.py"))
    require(example["find_chromium"](), "Chromium")
    result = await example["browse"](playwright())
    assert result.status == "ok", result.text
    assert result.output.strip() == f"25 orders on 3 pages come to ${sum(range(110, 600, 20))}."
    [screenshot] = result.media
    assert screenshot.mime_type == "image/png" and screenshot.data.startswith(b"\x89PNG")
