"""How slow and how unreliable everything between two processes is."""

from enum import StrEnum, auto

CHANCES = {
    "a slow answer": [0, 0.005, 0.03],
    "a failed append": [0, 0.03, 0.15],
    "a repeated append": [0, 0.03, 0.15],
    "a late append": [0, 0.3],
    "a failed read": [0, 0.02],
    "a lagging partition": [0, 0.1, 0.3],
    "a lost signal": [0, 0.05, 0.3],
    "a repeated signal": [0, 0.03],
    "a broken call": [0, 0.02, 0.1],
    "a failed commit": [0, 0.1, 0.3],
    "a crash at an append": [0, 0, 0.02],
    "a pause at an append": [0, 0.02, 0.06],
}
"""A seed takes one for each fault."""


class Link(StrEnum):
    LOG = auto()
    SIGNALS = auto()
    CALLS = auto()
    DATABASE = auto()


class Weather:
    """Each seed has its own, and lacks some kinds of fault altogether: one kind can hide what another would show."""

    def __init__(self, kernel, rng, note):
        self._kernel, self._rng, self._note = kernel, rng, note
        self._latency_s = rng.choice([0.002, 0.01, 0.04])
        self._chances = {fault: rng.choice(chances) for fault, chances in CHANCES.items()}
        self._cut_until_s = {}
        self.is_calm = False

    def brings(self, fault):
        if self.is_calm or self._rng.random() >= self._chances[fault]:
            return False
        self._note(fault)
        return True

    def cut(self, host, link, duration_s):
        """`link` may also be the number of a partition, which the host is then slow to read."""
        self._cut_until_s[host, link] = self._kernel.now_s + max(duration_s, self.cut_for_s(host, link))

    def cut_for_s(self, host, link):
        until_s = self._cut_until_s.get((host, link))
        return max(until_s - self._kernel.now_s, 0) if until_s else 0

    def delay_s(self, host, link):
        """What is sent over a link that is cut arrives once it is mended."""
        longest_s = 3 if self.brings("a slow answer") else self._latency_s
        return self._rng.random() * longest_s + self.cut_for_s(host, link)

    def has_cut(self, host):
        return any(each is host and until_s > self._kernel.now_s for (each, _), until_s in self._cut_until_s.items())
