"""Saves a session's variables."""

import pickle

from pycodemode.worker.language import Language


def save(language: Language) -> tuple[bytes, list[str], list[str]]:
    kept, lost = {}, []
    for name, value in language.namespace.items():
        if not name.startswith("__") and name not in ("asyncio", "json", "math", "re"):
            try:
                kept[name] = pickle.dumps(value)
            except Exception:
                lost.append(name)
    return pickle.dumps((kept, lost)), list(kept), lost


def restore(language: Language, data: bytes) -> list[str]:
    kept, lost = pickle.loads(data)
    language.namespace.update({name: pickle.loads(value) for name, value in kept.items()})
    return list(lost)
