"""Users' text on its way into messages, tables and terminals."""

import difflib
from collections.abc import Iterable


def printable(text: str) -> str:
    """`text` on one line, with whatever could drive a terminal shown as an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def quoted(text: str, limit: int = 80) -> str:
    """`text` in double quotes for an error message, cut to `limit` characters."""
    return f'"{printable(text[:limit])}{"..." if len(text) > limit else ""}"'


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append that names the known word nearest to `word`, or nothing if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1)
    return f" Did you mean {quoted(by_lower_case[nearest[0]])}?" if nearest else ""
