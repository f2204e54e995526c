"""Our figures beside the peers', as bars in an SVG image.

It has a background of its own, so it can be read even where the page's colours do not follow the system's.
"""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from benchmarks.results import Result, Spread, figure

_WIDTH, _LABELS, _LONGEST = 760, 270, 400
_TOP, _ROW, _THICKNESS = 44, 28, 18
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.ground { fill: #ffffff } .ours { fill: #0969da } .theirs { fill: #afb8c1 } path { stroke: #1f2328; fill: none }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .ground { fill: #0d1117 } .ours { fill: #4493f8 } .theirs { fill: #656c76 } path { stroke: #e6edf3 }
}
"""


class _Bar(NamedTuple):
    value: float
    spread: Spread | None
    kind: str

    @property
    def reach(self) -> float:
        return max(self.value, *self.spread) if self.spread else self.value


def draw(results: Sequence[Result]) -> str:
    """Empty if no result names a bar. Those that do share a unit."""
    if not (charted := [each for each in results if each.bar]):
        return ""
    bars = {each.bar: _Bar(each.value, each.spread, "ours") for each in charted}
    for each in charted:
        if each.baseline and not math.isnan(each.baseline[1]):
            bars[each.baseline[0]] = _Bar(each.baseline[1], each.baseline_spread, "theirs")
    unit = charted[0].unit
    is_rate = unit.endswith("/s")
    title = escape(f"{unit}: {'more' if is_rate else 'less'} is better. Bars are medians, and lines their spread.")
    pixels = _LONGEST / (max(bar.reach for bar in bars.values()) or 1)
    best_first = sorted(bars.items(), key=lambda each: each[1].value, reverse=is_rate)
    height = _TOP + _ROW * len(bars) + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        f'<rect class="ground" width="{_WIDTH}" height="{height}" rx="6"/>',
        f'<text x="{_LABELS}" y="26">{title}</text>',
        *(line for n, (name, bar) in enumerate(best_first) for line in _shapes(name, bar, _TOP + _ROW * n, pixels)),
        "</svg>\n",
    ]
    return "\n".join(lines)


def _shapes(name: str, bar: _Bar, top: int, pixels: float) -> Iterator[str]:
    middle, length = top + _THICKNESS // 2, max(bar.value * pixels, 1)
    yield f'<text x="{_LABELS - 10}" y="{middle + 4}" text-anchor="end">{escape(name)}</text>'
    yield f'<rect class="{bar.kind}" x="{_LABELS}" y="{top}" width="{length:.1f}" height="{_THICKNESS}" rx="2"/>'
    if bar.spread:
        low, high = (_LABELS + max(each, 0) * pixels for each in bar.spread)
        yield f'<path d="M{low:.1f} {middle - 4}v8m0 -4H{high:.1f}m0 -4v8"/>'
    yield f'<text x="{_LABELS + max(bar.reach, 0) * pixels + 8:.1f}" y="{middle + 4}">{figure(bar.value)}</text>'
