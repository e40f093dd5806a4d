"""A report as HTML. It takes the notebook's own text colour, so that it suits light and dark themes."""

import math
from html import escape
from typing import NamedTuple

from tilery._inspect.roofline import Roofline, quantity

Rows = list[tuple[str, str]]

_WARNINGS = ("temporary", "sequential", "not vectorised", "checked")
_GOOD, _WARNING, _ROOF = "#2a9d5c", "#d9822b", "#3b82d6"
_CELL = "text-align:left;vertical-align:top;padding:1px 12px 1px 0;background:none"
_WIDTH, _HEIGHT = 560, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 540, 16, 272
_MOST_TICKS = 8


class Line(NamedTuple):
    place: str
    statement: str
    rows: Rows


def _row(label: str, text: str, colour: str = "inherit") -> str:
    return (
        f'<tr><td style="{_CELL};padding-left:16px;white-space:nowrap;color:{colour}">{escape(label)}</td>'
        f'<td style="{_CELL}">{escape(text)}</td></tr>'
    )


def _heading(html: str) -> str:
    return f'<tr><td colspan="2" style="{_CELL};padding-top:10px">{html}</td></tr>'


def page(title: str, lines: list[Line], sections: dict[str, Rows], roofline: Roofline) -> str:
    rows = []
    for line in lines:
        rows.append(_heading(f"{escape(line.place)}: <code><b>{escape(line.statement)}</b></code>"))
        rows += [_row(verdict, text, _WARNING if verdict in _WARNINGS else _GOOD) for verdict, text in line.rows]
    for name, section in sections.items():
        rows += [_heading(f"<b>{escape(name)}</b>"), *(_row(*row) for row in section)]
    table = f'<table style="border-collapse:collapse;margin:0 0 10px">{"".join(rows)}</table>'
    return f"<div><h4>{escape(title)}</h4>{table}{plot(roofline)}</div>"


class _Axis(NamedTuple):
    """Logarithmic, from one power of ten to another."""

    low: int
    high: int
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1, (self.high - self.low) // _MOST_TICKS + 1)]


def _text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="currentColor" {more}>{escape(words)}</text>'


def _line(points: list[tuple[float, float]], style: str) -> str:
    return f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" fill="none" {style}/>'


def plot(roofline: Roofline) -> str:
    """The roof, and the point on it that this call cannot pass; nothing if either cannot be placed."""
    peak, bandwidth, intensity = roofline.peak, roofline.bandwidth, roofline.intensity
    if not peak or not bandwidth or not 0 < intensity < math.inf:
        return ""
    ridge, reach = peak / bandwidth, min(peak, bandwidth * intensity)
    low, high = math.floor(math.log10(min(ridge, intensity) / 5)), math.ceil(math.log10(max(ridge, intensity) * 5))
    x = _Axis(low, high, _LEFT, _RIGHT)
    y = _Axis(math.floor(math.log10(bandwidth) + low), math.ceil(math.log10(peak * 2)), _BOTTOM, _TOP)
    faint = 'stroke="currentColor" stroke-opacity="0.15"'
    parts = []
    for tick in x.ticks():
        parts += [_line([(x(tick), _TOP), (x(tick), _BOTTOM)], faint), _text(x(tick), _BOTTOM + 16, f"{tick:g}")]
    for tick in y.ticks():
        parts += [_line([(_LEFT, y(tick)), (_RIGHT, y(tick))], faint)]
        parts += [_text(_LEFT - 6, y(tick) + 4, quantity(tick, ""), "end")]
    foot, knee, here = (_LEFT, y(bandwidth * 10.0**low)), (x(ridge), y(peak)), (x(intensity), y(reach))
    slope = math.degrees(math.atan2(knee[1] - foot[1], knee[0] - foot[0]))
    on_left = here[0] > _RIGHT - 200
    middle = (_TOP + _BOTTOM) / 2
    parts += [
        _line([foot, knee, (_RIGHT, y(peak))], f'stroke="{_ROOF}" stroke-width="2.5"'),
        _text(
            foot[0] + 24,
            foot[1] - 7,
            quantity(bandwidth, "B/s"),
            "start",
            f'transform="rotate({slope:.1f} {foot[0]} {foot[1]})"',
        ),
        _text(_RIGHT - 4, y(peak) - 9, quantity(peak, "FLOP/s"), "end"),
        _line([here, (here[0], _BOTTOM)], f'stroke="{_WARNING}" stroke-dasharray="4 3"'),
        f'<circle cx="{here[0]}" cy="{here[1]}" r="5" fill="{_WARNING}"/>',
        _text(
            here[0] + (-8 if on_left else 8),
            here[1] + 20,
            f"this call: at most {quantity(reach, 'FLOP/s')}",
            "end" if on_left else "start",
        ),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 10, "FLOP per byte moved"),
        _text(16, middle, "FLOP/s, at best", more=f'transform="rotate(-90 16 {middle})"'),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" height="{_HEIGHT}" '
        f'font-family="sans-serif" font-size="12" role="img"><title>Roofline</title>{"".join(parts)}</svg>'
    )
