"""Exponential smoothing of a series with gaps, in which each gap takes the forecast made just before it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from dslc.base.errors import ScriptError
from dslc.values.matrix import Array


def _seen(value: float, forecasts: Sequence[float]) -> float:
    return forecasts[-1] if math.isnan(value) else value


def _level(series: list[float], period: int, alpha: float, beta: float, gamma: float) -> list[float]:
    level, rest = series[0], 1 - alpha
    return [level, *[level := alpha * value + rest * level if value == value else level for value in series[1:]]]


def _trend(series: list[float], period: int, alpha: float, beta: float, gamma: float) -> list[float]:
    level, slope = series[1], series[1] - series[0]
    forecasts = [*series[:2], level + slope]
    for value in series[2:]:
        before, level = level, alpha * _seen(value, forecasts) + (1 - alpha) * (level + slope)
        slope = beta * (level - before) + (1 - beta) * slope
        forecasts.append(level + slope)
    return forecasts[:-1]


def _first_seasons(start: Array, period: int) -> tuple[float, float, list[float]]:
    """The level, slope and seasonal offsets, from a centred moving average over two periods."""
    window = np.convolve(np.ones(period), [1.0] if period % 2 else [0.5, 0.5]) / period
    trend = np.convolve(start, window, "valid")[:period]
    offsets = np.roll(start[period // 2 :][:period] - trend, period // 2)
    steps = np.arange(1, period + 1)
    slope = np.sum((steps - steps.mean()) * trend) / np.sum((steps - steps.mean()) ** 2)
    return float(trend.mean() - slope * steps.mean()), float(slope), (offsets - offsets.mean()).tolist()


def _seasons(series: list[float], period: int, alpha: float, beta: float, gamma: float) -> list[float]:
    level, slope, offsets = _first_seasons(np.array(series[: 2 * period]), period)
    forecasts = [*series[:period], level + slope + offsets[0]]
    for turn, value in enumerate(series[period:-1]):
        value = _seen(value, forecasts)
        before, level = level, alpha * (value - offsets[turn]) + (1 - alpha) * (level + slope)
        slope = beta * (level - before) + (1 - beta) * slope
        offsets.append(gamma * (value - level) + (1 - gamma) * offsets[turn])
        forecasts.append(level + slope + offsets[turn + 1])
    return forecasts


_MODES: dict[str, Callable[..., list[float]]] = {"single": _level, "double": _trend, "triple": _seasons}


def smoothed(series: Array, mode: str, period: int, candidates: Array) -> Array:
    """The forecasts of whichever row of `candidates`, each an alpha, a beta and a gamma, fits the series best."""
    if mode not in _MODES:
        raise ScriptError(f'unknown smoothing mode "{mode}"', f"use one of {', '.join(_MODES)}")
    if mode == "triple" and period < 2:
        raise ScriptError(f"triple smoothing needs a season of at least 2 rows, but it is {period}")
    needed = {"single": 1, "double": 2, "triple": 2 * period}[mode]
    if len(series) < needed or np.isnan(series[:needed]).any():
        raise ScriptError(f"{mode} smoothing needs a number in each of the first {needed} rows")
    fits = (np.array(_MODES[mode](series.tolist(), period, *weights)) for weights in candidates.tolist())
    return min(fits, key=lambda forecasts: np.nansum((forecasts - series) ** 2))
