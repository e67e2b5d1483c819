"""Draws figures with characters, in colour where the stream is a terminal."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TextIO

import numpy as np
from rich.color import Color
from rich.console import Console
from rich.style import Style
from rich.text import Text

from dslc.io.plots.figures import Chart, Figure, Histogram, Picture, Series, extent, omission, round_marks, round_step
from dslc.values.matrix import Array

_PIPED_WIDTH = 80
_WIDTHS = (30, 100)
_CHART_ROWS = 14
_PICTURE_ROWS = 40
_SMALL_PICTURE = 24  # pixels; anything smaller is enlarged
_COLOURS = ("cyan", "yellow", "magenta", "green", "red", "blue")
_MARKERS = "*o+x#@%&=~"
_BRAILLE = 0x2800
_BRAILLE_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SHADES = np.array(list(" ░▒▓█"))


def draw(figure: Figure, stream: TextIO) -> None:
    console = Console(file=stream, force_terminal=stream.isatty(), force_jupyter=False)
    width = int(np.clip(console.width - 1, *_WIDTHS)) if console.is_terminal else _PIPED_WIDTH
    has_colour = console.color_system is not None and not console.no_color
    if isinstance(figure, Picture):
        lines = list(_picture(figure, width, has_colour))
    else:
        lines = list(_chart(figure, width, has_colour) if isinstance(figure, Chart) else _histogram(figure, width))
        lines += [Text(omission(figure), "dim")] if figure.left_out else []
    with console.capture() as captured:
        for line in [Text(figure.title, "bold")] * bool(figure.title) + lines:
            line.rstrip()
            console.print(line, soft_wrap=True)
    stream.write(captured.get())


def _numerals(marks: Array) -> list[str]:
    """With as many digits as tell the marks apart."""
    for digits in range(4, 18):
        words = [f"{mark + 0.0:.{max(digits, 7) if mark % 1 == 0 else digits}g}" for mark in marks]
        if len(marks) < 2 or np.abs(np.array(words, float) - marks).max() <= (marks[1] - marks[0]) / 50:
            break
    return words


def _chart(chart: Chart, width: int, has_colour: bool) -> Iterator[Text]:
    series = [each._replace(y=np.log10(each.y)) for each in chart.series] if chart.log else chart.series
    low, high = extent(np.concatenate([each.y for each in series]))
    step = round_step((high - low) / 6)
    marks = round_marks(low, high, max(step, 1) if chart.log else step)
    words = [f"{10**mark:g}" for mark in marks] if chart.log else _numerals(marks)
    rows_per_mark, margin = _CHART_ROWS // (len(marks) - 1), max(map(len, words))
    rows, cols = rows_per_mark * (len(marks) - 1) + 1, max(width - margin - 2, 10)
    across = extent(np.concatenate([each.x for each in series]))

    # Dots are finer than markers, but only colour tells the dots of two series apart.
    uses_dots = len(series) == 1 or (has_colour and len(series) <= len(_COLOURS))
    markers = ["⣿" if uses_dots else _MARKERS[number % len(_MARKERS)] for number in range(len(series))]
    colours = [_COLOURS[number % len(_COLOURS)] for number in range(len(series))]
    patterns, owners = np.zeros((rows, cols), int), np.full((rows, cols), -1)
    for number, each in enumerate(series):
        dots = _dots(each, chart.joined, across, (marks[0], marks[-1]), rows, cols)
        pattern = np.einsum("racb,ab->rc", dots.reshape(rows, 4, cols, 2), _BRAILLE_BITS)
        patterns |= pattern
        owners[pattern > 0] = number

    if chart.ylabel:
        yield Text(chart.ylabel)
    for row in range(rows):
        mark, between = divmod(rows - 1 - row, rows_per_mark)
        line = Text(" " * margin + " │" if between else f"{words[mark]:>{margin}} ┤")
        for pattern, owner in zip(patterns[row], owners[row], strict=True):
            symbol = " " if owner < 0 else chr(_BRAILLE + pattern) if uses_dots else markers[owner]
            line.append(symbol, None if owner < 0 else colours[owner])
        yield line
    is_whole = all((each.x[np.isfinite(each.x)] % 1 == 0).all() for each in series)
    yield from _x_axis(*across, is_whole, margin + 1, cols)
    if chart.xlabel:
        yield Text(" " * (margin + 2) + chart.xlabel.center(cols))
    if len(series) > 1 or series[0].label:
        legend = zip(markers, colours, series, strict=True)
        entries = [Text.assemble((marker, colour), f" {each.label}") for marker, colour, each in legend]
        yield Text(" " * (margin + 2)) + Text("   ").join(entries)


def _dots(
    series: Series, joined: bool, across: tuple[float, float], up: tuple[float, float], rows: int, cols: int
) -> Array:
    """Which dots are set, at 4 x 2 to a character. The ends of both ranges lie in the middle of a character."""
    dots = np.zeros((4 * rows, 2 * cols), bool)
    shown = ~np.isnan(series.y)
    col = np.rint(0.5 + 2 * (cols - 1) * ((series.x[shown] - across[0]) / (across[1] - across[0]))).astype(int)
    row = np.rint(1.5 + 4 * (rows - 1) * ((up[1] - series.y[shown]) / (up[1] - up[0]))).astype(int)
    dots[row, col] = True
    if joined:
        places, are_neighbours = np.ravel_multi_index((row, col), dots.shape), np.diff(np.flatnonzero(shown)) == 1
        segments = np.unique((places[:-1] * dots.size + places[1:])[are_neighbours])
        start, end = (np.array(np.unravel_index(each, dots.shape)) for each in np.divmod(segments, dots.size))
        lengths = np.abs(end - start).max(axis=0)
        for step in range(1, lengths.max(initial=0)):
            longer = lengths > step
            start, end, lengths = start[:, longer], end[:, longer], lengths[longer]
            dots[tuple(np.rint(start + (end - start) * step / lengths).astype(int))] = True
    return dots


def _x_axis(low: float, high: float, is_whole: bool, indent: int, cols: int) -> Iterator[Text]:
    step = round_step((high - low) / max(cols // 9, 2))
    marks = round_marks(low, high, max(step, 1) if is_whole else step)
    rule, captions = ["─"] * cols, ""
    for mark, word in zip(marks, _numerals(marks), strict=True):
        col = round((cols - 1) * ((mark - low) / (high - low)))
        start = min(indent + 1 + col - len(word) // 2, indent + 1 + cols - len(word))
        if 0 <= col < cols and (not captions or start > len(captions)):
            rule[col], captions = "┬", captions.ljust(start) + word
    yield Text(" " * indent + "└" + "".join(rule))
    yield Text(captions)


def _histogram(histogram: Histogram, width: int) -> Iterator[Text]:
    if histogram.one_value_each:
        names = [f"{edge + 0.5:.0f}" for edge in histogram.edges[:-1]]
    else:
        words = _numerals(histogram.edges)
        longest = max(map(len, words))
        names = [f"{low:>{longest}} to {high:>{longest}}" for low, high in pairwise(words)]
    most, margin = max(int(histogram.counts.max()), 1), max(map(len, names))
    room = max(width - margin - len(f" │ {most:,}"), 10)
    if histogram.xlabel:
        yield Text(histogram.xlabel)
    for name, count in zip(names, histogram.counts.tolist(), strict=True):
        whole, part = divmod(math.ceil(8 * room * count / most), 8)
        bar = "█" * whole + _EIGHTHS[part].strip()
        yield Text.assemble(f"{name:>{margin}} │", (bar, _COLOURS[0]), f" {count:,}")


def _picture(picture: Picture, width: int, has_colour: bool) -> Iterator[Text]:
    """A character is two pixels, one above the other."""
    count, _, image_width, _ = picture.images.shape
    squarish = math.isqrt(count * width // (2 * _PICTURE_ROWS))
    pixels = _fitted(picture.sheet(max((width + 1) // (image_width + 1), squarish)), 2 * _PICTURE_ROWS, width)
    for pair in (pixels[top : top + 2] for top in range(0, len(pixels), 2)):
        if has_colour:
            line = Text()
            for column in (255 * pair).round().swapaxes(0, 1).tolist():
                line.append("▀", Style.from_color(*(Color.from_rgb(*pixel) for pixel in column)))
            yield line
        else:
            yield Text("".join(_SHADES[np.rint(pair.mean(axis=(0, 2)) * (len(_SHADES) - 1)).astype(int)]))
    dark, light = ("black", "white") if has_colour else ("blank", "full")
    yield Text(f"{picture.low:g} is {dark}, {picture.high:g} is {light}", "dim")


def _fitted(pixels: Array, height: int, width: int) -> Array:
    """Enlarged or averaged by a whole factor."""
    if (zoom := _SMALL_PICTURE // max(pixels.shape[:2])) > 1:
        zoom -= zoom % 2  # so that no character holds parts of two cells
        return pixels.repeat(zoom, axis=0).repeat(zoom, axis=1)
    factor = math.ceil(max(pixels.shape[0] / height, pixels.shape[1] / width))
    for _ in range(2):
        starts = np.arange(0, len(pixels), factor)
        pixels = (np.add.reduceat(pixels, starts) / np.diff(starts, append=len(pixels))[:, None, None]).swapaxes(0, 1)
    return pixels
