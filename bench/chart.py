"""A bar for each workload's speed-up, as SVG."""

import math
from html import escape

WIDTH, ROW, LEFT, RIGHT, TOP = 720, 24, 130, 560, 56
AHEAD, BEHIND, INK, GRID = "#2a7fb8", "#d9822b", "#24292f", "#d8dee4"


def _text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def speed_ups(title: str, bars: list[tuple[str, float, str]]) -> str:
    """Each bar is a name, a speed-up and a note. They start at 1, on a logarithmic axis."""
    low = math.floor(math.log2(min(1, *(ratio for _, ratio, _ in bars))))
    high = math.ceil(math.log2(max(2, *(ratio for _, ratio, _ in bars))))
    bottom = TOP + ROW * len(bars)

    def place(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    parts = [f'<rect width="{WIDTH}" height="{bottom + 12}" fill="white"/>', _text(12, 22, title, weight="bold")]
    for power in range(low, high + 1):
        x = place(2.0**power)
        parts.append(f'<path d="M{x:.1f} {TOP - 4}V{bottom}" stroke="{GRID if power else INK}"/>')
        parts.append(_text(x, TOP - 10, f"{2.0**power:g}x", "middle"))
    for row, (name, ratio, note) in enumerate(bars):
        y = TOP + ROW * row
        left, right = sorted((place(1), place(ratio)))
        colour = AHEAD if ratio >= 1 else BEHIND
        parts.append(f'<rect x="{left:.1f}" y="{y + 4}" width="{right - left:.1f}" height="16" fill="{colour}"/>')
        parts += [_text(LEFT - 8, y + 16, name, "end"), _text(right + 6, y + 16, f"{ratio:.2f}x {note}".strip())]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" width="{WIDTH}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}" role="img"><title>{escape(title)}</title>'
    )
    return "\n".join([head, *parts, "</svg>", ""])
