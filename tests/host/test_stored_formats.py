"""What a release stored opens, whole, in every later one."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tests.host.support import states


async def test_format_1(host, bank, state_folder):
    with closing(sqlite3.connect(state_folder / "state.db")) as database:
        database.executescript(Path(__file__).with_name("format1.sql").read_text())
    cm = await host(check=True)
    assert [entry.state for entry in await cm.log(session="paused")] == ["paused", "completed", "waiting"]
    idle = cm.session("idle")
    result = await idle.exec("double(row), csv.__name__, account.json()['balance'], load('json'), load('bytes')")
    assert result.text == "(42, 'csv', 5, {'a': [1]}, b'\\xff')\n"
    assert (await idle.exec("account['id']")).status == "rejected"
    resumed = await cm.session("paused").resume(True)
    assert (resumed.text, states(resumed)) == ("36\n", ["completed"] * 2)
    assert bank.received == [("close_account", resumed.calls[0].arguments | {"id": 2})]
