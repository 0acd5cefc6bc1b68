"""Draws the peers' table as bars on a logarithmic axis."""

import math
from html import escape

from common import Table, show

LEFT, WIDTH, ROW, TOP = 350, 420, 26, 40


def draw(table: Table) -> str:
    rows = [(str(name), ns) for name, ns in table.rows if isinstance(ns, float)]
    decades = math.ceil(math.log10(max(ns for _, ns in rows))) + 1
    bottom = TOP + ROW * len(rows)

    def x_of(ns: float) -> float:
        return LEFT + WIDTH * (math.log10(max(ns, 0.11)) + 1) / decades

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="10" y="22" font-weight="bold">{escape(table.title)} (log scale)</text>',
    ]
    for power in range(decades):
        x = x_of(10**power)
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="#ddd"/>')
        label = f"{10 ** (power % 3)} {('ns', 'us', 'ms', 's')[power // 3]}"
        parts.append(f'<text x="{x:.0f}" y="{bottom + 18}" text-anchor="middle" fill="#666">{label}</text>')
    for index, (name, ns) in enumerate(rows):
        y, colour = TOP + ROW * index, "#d9480f" if name.startswith(("probe", "libprobe")) else "#868e96"
        parts.append(f'<text x="{LEFT - 8}" y="{y + 17}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y + 4}" width="{x_of(ns) - LEFT:.0f}" height="{ROW - 8}" fill="{colour}"/>')
        parts.append(f'<text x="{x_of(ns) + 6:.0f}" y="{y + 17}">{show(ns)}</text>')
    return "\n".join([*parts, "</svg>\n"])
