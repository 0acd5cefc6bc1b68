"""Draws the table of daily questions: for each question, a bar for each tool that can ask it, on a logarithmic axis."""

import math
from html import escape

from common import Table, show

LEFT, WIDTH, BAR, HEADING, TOP = 90, 600, 17, 26, 34


def draw(table: Table) -> str:
    groups = {
        str(question): [(tool, ns) for tool, ns in zip(table.columns[1:], cells) if isinstance(ns, float)]
        for question, *cells in table.rows
    }
    decades = math.ceil(math.log10(max(ns for bars in groups.values() for _, ns in bars)))
    bottom = TOP + sum(HEADING + BAR * len(bars) for bars in groups.values()) + 6

    def x_of(ns: float) -> float:
        return LEFT + WIDTH * math.log10(max(ns, 1.1)) / decades

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="10" y="22" font-size="15" font-weight="bold">{escape(table.title)} (log scale)</text>',
    ]
    for power in range(decades + 1):
        x = x_of(10**power) if power else LEFT
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="#e6e6e6"/>')
        label = f"{10 ** (power % 3)} {('ns', 'us', 'ms', 's')[power // 3]}"
        parts.append(f'<text x="{x:.0f}" y="{bottom + 18}" text-anchor="middle" fill="#666">{label}</text>')
    y = TOP
    for question, bars in groups.items():
        parts.append(f'<text x="10" y="{y + HEADING - 6}" font-weight="bold">{escape(question)}</text>')
        y += HEADING
        for tool, ns in bars:
            colour = "#d9480f" if tool == "probe" else "#868e96"
            parts.append(f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{tool}</text>')
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{x_of(ns) - LEFT:.0f}" height="{BAR - 3}" fill="{colour}"/>')
            parts.append(f'<text x="{x_of(ns) + 6:.0f}" y="{y + 12}">{show(ns)}</text>')
            y += BAR
    return "\n".join([*parts, "</svg>\n"])
