"""Draw the wall times that `against_lit.py --json` has saved, as an SVG bar chart."""

import argparse
import json
from html import escape
from pathlib import Path

WIDTH, LEFT, LONGEST_BAR, BAR, GROUP = 720, 70, 440, 20, 84
COLOURS = {"lit": "#8c959f", "pytest": "#0969da"}


def seconds(value):
    return f"{value:.2f} s" if value < 10 else f"{value:.1f} s"


def draw_group(name, figures, top):
    """Each pair has its own scale, since one test and 60,000 would not fit on one."""
    times = {runner: figures[runner]["wall"] for runner in COLOURS}
    gain = times["lit"] / times["pytest"]
    verdict = f"{gain:.1f} times faster" if gain >= 1 else f"{seconds(times['pytest'] - times['lit'])} slower"
    yield f'<text x="16" y="{top}" font-weight="bold">{escape(name)}</text>'
    for row, (runner, time) in enumerate(times.items()):
        y, length = top + 9 + row * (BAR + 4), LONGEST_BAR * time / max(times.values())
        label = f"{seconds(time)}, {verdict}" if runner == "pytest" else seconds(time)
        yield f'<text x="{LEFT - 8}" y="{y + 15}" text-anchor="end">{runner}</text>'
        yield f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR}" fill="{COLOURS[runner]}"/>'
        yield f'<text x="{LEFT + length + 8:.1f}" y="{y + 15}">{label}</text>'


def draw(results):
    height = 48 + GROUP * len(results)
    title = "Wall time of the whole command. Shorter is better; each pair has its own scale."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img"'
        ' font-family="sans-serif" font-size="14" fill="#1f2328">',
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<text x="16" y="26" fill="#59636e">{title}</text>',
    ]
    for index, (name, figures) in enumerate(results.items()):
        lines.extend(draw_group(name, figures, 58 + GROUP * index))
    return "\n".join([*lines, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    options.svg.write_text(draw(json.loads(options.figures.read_text())), encoding="utf-8")
