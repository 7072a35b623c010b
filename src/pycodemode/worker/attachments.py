"""The media that came with tools' results, which a script could otherwise miss."""

from collections import deque

from pycodemode import wire

_MAX_RESULTS = 100


class Attachments:
    def __init__(self) -> None:
        self._unseen: dict[wire.ToolPath, str] = {}
        self._told: set[wire.ToolPath] = set()
        # Plain data has no `.media`, so the latest such results are known by their identity.
        self._of_data: deque[tuple[object, list[wire.Media]]] = deque()

    def note(self, path: wire.ToolPath, result: object, media: list[wire.Media]) -> None:
        if isinstance(result, (dict, list)):
            self._of_data.append((result, media))
            while len(self._of_data) > _MAX_RESULTS or (len(self._of_data) > 1 and self._size() > wire.MAX_MEDIA_BYTES):
                self._of_data.popleft()
        elif not isinstance(result, str):
            return
        if path not in self._told:
            self._unseen[path] = ", ".join(dict.fromkeys(item.mime_type[:100] for item in media))

    def _size(self) -> int:
        return sum(len(item.data) for _, media in self._of_data for item in media)

    def of(self, result: object) -> list[wire.Media]:
        return next((media for known, media in self._of_data if known is result), [])

    def mark_seen(self) -> None:
        """The script knows that results hold media."""
        self._unseen.clear()

    def take_unseen(self) -> dict[wire.ToolPath, str]:
        """The tools whose media nothing looked at, with its kinds. A session is told of each once."""
        unseen, self._unseen = self._unseen, {}
        self._told.update(unseen)
        return unseen


attachments = Attachments()
