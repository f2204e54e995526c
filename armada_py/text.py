"""Users' text on its way into messages, tables and terminals."""

import difflib
import shlex
from collections.abc import Iterable, Sequence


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
    typed = word[:100].lower()
    plural = f"{typed.removesuffix('s').removesuffix('y')}ies"  # By their letters, "retry" is nearer to "retryOn".
    nearest = [plural] if plural in by_lower_case else difflib.get_close_matches(typed, by_lower_case, n=1)
    return f" Did you mean {quoted(by_lower_case[nearest[0]])}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], noun: str, limit: int = 5) -> str:
    """Such as `nodes "a", "b" and 3 more`."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return f"{noun}{'s' * (len(names) != 1)} {', '.join(map(quoted, names[:limit]))}{more}"


def span(seconds: float) -> str:
    """A length of time in its two largest units, such as `4m` or `1h30m`."""
    left, parts = max(int(seconds), 0), list[str]()
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "under 1s"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.{2 if seconds < 10 else 1}f}s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def size(count: float) -> str:
    for unit in ("", "Ki", "Mi", "Gi", "Ti", "Pi"):
        if count < 1024:
            return f"{count:.{0 if count >= 100 or not unit else 1}f}{unit}"
        count /= 1024
    return f"{count:.1f}Ei"


def command_line(command: Sequence[str]) -> str:
    """As it was typed."""
    return command[2].strip() if tuple(command[:2]) == ("sh", "-c") and len(command) == 3 else shlex.join(command)
