"""Keeps the host's credentials out of everything that a script, a model or the log receives."""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from pycodemode import wire

PLACEHOLDER = "[credential hidden by pycodemode]"
_PLACEHOLDER_BYTES = PLACEHOLDER.encode()
# Hiding anything shorter would damage ordinary text.
MIN_SECRET_CHARS = 8


def carries_placeholder(data: bytes) -> bool:
    return _PLACEHOLDER_BYTES in data


class Redactor:
    """Replaces credentials with a placeholder. A session's redactor also applies the host's, its parent."""

    def __init__(self, parent: "Redactor | None" = None) -> None:
        self._parent = parent
        self._known: set[str] = set()
        self._forms: list[str] = []
        self._json_forms: list[bytes] = []

    def learn(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if secret in self._known or len(secret) < MIN_SECRET_CHARS:
                continue
            self._known.add(secret)
            forms = {secret, quote(secret, safe="", errors="replace")}
            for _ in range(2):  # JSON text often holds JSON text
                escaped = {json.dumps(form, ensure_ascii=plain)[1:-1] for form in forms for plain in (True, False)}
                forms |= escaped | {form.replace("/", "\\/") for form in escaped}
            # Longest first, as one credential may hold another.
            self._forms = sorted(forms.union(self._forms), key=len, reverse=True)
            self._json_forms = [wire.dump_json(form)[1:-1] for form in self._forms]

    def text(self, text: str) -> str:
        for form in self._forms:
            if form in text:
                text = text.replace(form, PLACEHOLDER)
        return self._parent.text(text) if self._parent else text

    def json(self, data: bytes) -> bytes:
        """Searches the bytes, which is quick, but replaces within the value, so that it stays valid JSON."""
        return wire.dump_json(self._value(wire.load_json(data))) if self.occurs_in(data) else data

    def binary(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form.encode(errors="replace"), _PLACEHOLDER_BYTES)
        return self._parent.binary(data) if self._parent else data

    def occurs_in(self, data: bytes) -> bool:
        for form in self._json_forms:
            if form in data:
                return True
        return self._parent is not None and self._parent.occurs_in(data)

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, dict):
            return {self.text(key): self._value(item) for key, item in value.items()}
        return PLACEHOLDER if isinstance(value, int) and self.text(str(value)) == PLACEHOLDER else value
