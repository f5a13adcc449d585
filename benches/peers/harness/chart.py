"""The ratios to the peers, as an SVG bar chart on a log scale."""

import math

from .results import by_workload
from .workload import BASELINE

PANEL_WIDTH = 440
WORKLOAD_X, IMPL_X, PLOT_LEFT, PLOT_RIGHT = 10, 204, 214, 424
TOP, LINE_HEIGHT, BAR_HEIGHT, GROUP_GAP = 54, 14, 9, 6
LABEL_CHARACTERS = 29
# The chart brings its own background, so it is legible even on a page of the other scheme.
STYLE = """
text { font: 11px sans-serif; fill: #1f2328 }
.page { fill: #ffffff } .grid { stroke: #d8dee4 } .mark { stroke: #1f2328 }
.win { fill: #2f81d6 } .loss { fill: #e8710a }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .grid { stroke: #30363d } .mark { stroke: #e6edf3 }
}
"""


def text(x, y, words, anchor="start", weight="normal"):
    place = f'x="{x:.1f}" y="{y + 4}" text-anchor="{anchor}"'
    return f'<text {place} style="font-weight: {weight}">{words}</text>'


def rule(kind, x1, y1, x2, y2):
    return f'<path class="{kind}" d="M{x1:.1f} {y1}L{x2:.1f} {y2}"/>'


def bar(kind, left, right, y):
    size = f'width="{max(right - left, 1):.1f}" height="{BAR_HEIGHT}"'
    return f'<rect class="{kind}" x="{left:.1f}" y="{y - BAR_HEIGHT / 2}" {size}/>'


def target_mark(x, y):
    return rule("mark", x, y - LINE_HEIGHT / 2, x, y + LINE_HEIGHT / 2)


class Scale:
    """Spans the ratios, and at least enough on each side of 1 to hold a label."""

    def __init__(self, ratios):
        powers = [math.log10(ratio) for ratio in (0.1, 10, *ratios)]
        self.low, self.high = min(powers), max(powers)
        self.ticks = [10**power for power in range(math.ceil(self.low), math.floor(self.high) + 1)]

    def x(self, ratio):
        share = (math.log10(ratio) - self.low) / (self.high - self.low)
        return PLOT_LEFT + share * (PLOT_RIGHT - PLOT_LEFT)


def title_lines(row):
    """A name that would run into its first peer's gets a line of its own."""
    return int(len(row[0].workload.name) + len(row[0].impl) > LABEL_CHARACTERS)


def height_of(rows):
    return sum((title_lines(row) + len(row)) * LINE_HEIGHT + GROUP_GAP for row in rows)


def peer_line(result, scale, y):
    level, end, target = scale.x(1), scale.x(result.ratio), scale.x(result.target or 1)
    label = result.ratio_text
    yield text(IMPL_X, y, result.impl, "end")
    # Each label goes on the side that its bar and the target leave empty.
    if result.ratio >= 1:
        yield bar("win", level, end, y)
        yield text(min(level, target) - 6, y, label, "end")
    else:
        yield bar("loss", end, level, y)
        yield text(max(level, target) + 6, y, label, weight="bold")
    if result.target:
        yield target_mark(target, y)


def panel(rows, scale):
    for tick in scale.ticks:
        x = scale.x(tick)
        yield rule("grid", x, TOP, x, TOP + height_of(rows))
        yield text(x, TOP - 10, f"{tick:g}×", "middle")
    y = TOP
    for row in rows:
        yield rule("grid", WORKLOAD_X, y, PANEL_WIDTH - WORKLOAD_X, y)
        first_y = y + (GROUP_GAP + LINE_HEIGHT) // 2
        yield text(WORKLOAD_X, first_y, row[0].workload.name, weight="bold")
        for number, result in enumerate(row, title_lines(row)):
            yield from peer_line(result, scale, first_y + number * LINE_HEIGHT)
        y += height_of([row])


def legend():
    y = 16
    yield text(WORKLOAD_X, y, f"Each peer's cost over {BASELINE}'s", weight="bold")
    for x, kind, words in (PANEL_WIDTH, "win", "less"), (PANEL_WIDTH + 170, "loss", "more"):
        yield bar(kind, x + 10, x + 24, y)
        yield text(x + 30, y, f"{BASELINE} costs {words}")
    yield target_mark(PANEL_WIDTH + 350, y)
    yield text(PANEL_WIDTH + 358, y, "target")


def halves(rows):
    def taller_side(cut):
        return max(height_of(rows[:cut]), height_of(rows[cut:]))

    cut = min(range(len(rows), -1, -1), key=taller_side)
    return [half for half in (rows[:cut], rows[cut:]) if half]


def chart(results):
    peers = [result for result in results if result.is_peer and result.costs]
    scale = Scale([ratio for peer in peers for ratio in (peer.ratio, peer.target or 1)])
    panels = halves(by_workload(peers))
    width, height = 2 * PANEL_WIDTH, TOP + max(map(height_of, panels), default=0) + GROUP_GAP
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}">',
        f"<style>{STYLE}</style>",
        f'<rect class="page" width="{width}" height="{height}"/>',
        *legend(),
    ]
    for number, rows in enumerate(panels):
        parts += [f'<g transform="translate({number * PANEL_WIDTH})">', *panel(rows, scale), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
