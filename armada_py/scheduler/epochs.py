"""Choosing an epoch that fences off every earlier one."""

import re
import uuid

_MAX_COUNTER = (1 << 64) - 1
_COUNTED_ON = re.compile(r"(?P<stem>.*)\+(?P<count>[0-8][0-9]{11})\+[0-9a-f-]{36}", re.DOTALL)


def epoch_after(counter: int, leader: str) -> tuple[int, str]:
    """A higher epoch that no other candidate will pick."""
    if counter < _MAX_COUNTER:
        return counter + 1, str(uuid.uuid4())
    # Some other writer has used up the counter. The id breaks ties, so the counting goes on in there.
    match = _COUNTED_ON.fullmatch(leader)
    stem, count = (match["stem"], int(match["count"])) if match else (leader, 0)
    return counter, f"{stem}+{count + 1:012}+{uuid.uuid4()}"
