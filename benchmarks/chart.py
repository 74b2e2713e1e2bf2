"""Draw the wall times that `against_lit.py --json` has saved, as an SVG bar chart."""

import argparse
import json
from html import escape
from pathlib import Path

WIDTH, LEFT, FULL_BAR, BAR, ROW, TOP = 720, 230, 330, 16, 24, 40
TITLE = "The time that pytest-dxil takes (blue), as a share of lit's time (grey)"


def draw_row(name, figures, top):
    gain = figures["lit"]["wall"] / figures["pytest"]["wall"]
    yield f'<text x="{LEFT - 10}" y="{top + 13}" text-anchor="end">{escape(name)}</text>'
    yield f'<rect x="{LEFT}" y="{top}" width="{FULL_BAR}" height="{BAR}" fill="#d1d9e0"/>'
    yield f'<rect x="{LEFT}" y="{top}" width="{FULL_BAR / gain:.1f}" height="{BAR}" fill="#0969da"/>'
    yield f'<text x="{LEFT + FULL_BAR / min(gain, 1) + 10:.0f}" y="{top + 13}">{gain:.1f} times as fast</text>'


def draw(results):
    height = TOP + ROW * len(results) + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img"'
        ' font-family="sans-serif" font-size="14" fill="#1f2328">',
        f"<title>{TITLE}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<text x="{WIDTH // 2}" y="24" text-anchor="middle" fill="#59636e">{TITLE}</text>',
    ]
    for index, (name, figures) in enumerate(results.items()):
        lines.extend(draw_row(name, figures, TOP + ROW * index))
    return "\n".join([*lines, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    options.svg.write_text(draw(json.loads(options.figures.read_text())), encoding="utf-8")
