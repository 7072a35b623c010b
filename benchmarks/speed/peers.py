"""The peers' own virtual environment, on the same Python as ours."""

import json
import subprocess
import sys
import venv

from platformdirs import user_cache_path

CACHE = user_cache_path("pycodemode-benchmarks")
FOLDER = CACHE / "peers-{}.{}".format(*sys.version_info)
PYTHON = FOLDER / "bin" / "python"
REQUIREMENTS = ["pydantic-monty==1.7.*", "pydantic-ai-harness[code-mode]==0.81.*", "fastmcp[code-mode]==4.2.*"]
INSTALLED = {"monty", "monty-checked", "harness", "fastmcp"}


def install():
    stamp = FOLDER / "requirements.json"
    if stamp.exists() and json.loads(stamp.read_text()) == REQUIREMENTS:
        return
    print(f"Installing the peers in {FOLDER}", file=sys.stderr)
    venv.create(FOLDER, with_pip=True, symlinks=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--compile", *REQUIREMENTS], check=True)
    stamp.write_text(json.dumps(REQUIREMENTS))


def python_for(contender):
    return PYTHON if contender in INSTALLED else sys.executable


def versions(python, *packages):
    code = "import sys, importlib.metadata as m; print(*(f'{p} {m.version(p)}' for p in sys.argv[1:]), sep=', ')"
    return subprocess.check_output([python, "-c", code, *packages], text=True).strip()
