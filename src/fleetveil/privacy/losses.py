"""Privacy-loss distributions on a grid. Every operation errs towards more loss.

dp-accounting's own composition needs gigabytes at millions of steps, since its bound on the window
does not shrink with the count. So composition is done here, and checked against it at small counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_LOG_TAIL = 32.0  # A composition's window leaves out at most 2·e⁻³² of the mass, which counts as infinite.
_ROUNDING_A_STEP = 2e-15  # A spectrum's rounding error grows with the power that it is raised to.


@dataclass(frozen=True)
class Losses:
    """The law under P of ln(P/Q), for a pair (P, Q) that dominates a mechanism."""

    step: float
    first: int  # masses[i] lies at (first + i) × step.
    masses: np.ndarray
    infinite: float = 0.0  # The mass at an infinite loss.

    @classmethod
    def from_pair(cls, p: np.ndarray, q: np.ndarray, step: float) -> "Losses":
        """Split each outcome between its two grid points, keeping its mass under both P and Q."""
        places = (np.log(p) - np.log(q)) / step
        below = np.floor(places).astype(int)
        upper_share = np.expm1((below - places) * step) / np.expm1(-step)
        masses = np.zeros(below.max() - below.min() + 2)
        np.add.at(masses, below - below.min(), p * (1 - upper_share))
        np.add.at(masses, below - below.min() + 1, p * upper_share)
        return cls(step, int(below.min()), masses)

    @classmethod
    def from_curve(cls, step: float, first: int, deltas: np.ndarray) -> "Losses":
        """Join values of δ(ε) by chords in e^ε, which lie above the convex curve.

        This is "connect the dots" (Doroshenko, Ghazi, Kamath, Kumar and Manurangsi, 2022).
        """
        falls = np.diff(deltas) / math.expm1(-step)
        masses = np.append(1 - deltas[0], falls) - np.append(falls * math.exp(-step), 0)
        return cls(step, first, np.maximum(masses, 0), float(deltas[-1]))

    @cached_property
    def values(self) -> np.ndarray:
        """Return the loss at each point of the grid."""
        return (self.first + np.arange(len(self.masses))) * self.step

    @cached_property
    def moments(self) -> tuple[float, float]:
        """Return the mean and the variance of the finite losses."""
        mean = float(np.average(self.values, weights=self.masses))
        return mean, float(np.average((self.values - mean) ** 2, weights=self.masses))

    @cached_property
    def _tails(self) -> tuple[np.ndarray, np.ndarray]:
        """Return, from each point up, the mass under P and the logarithm of the mass under Q."""
        with np.errstate(divide="ignore"):
            log_masses_under_q = np.log(self.masses) - self.values
        under_p = np.cumsum(self.masses[::-1])[::-1]
        log_under_q = np.logaddexp.accumulate(log_masses_under_q[::-1])[::-1]
        return np.append(under_p, 0) + self.infinite, np.append(log_under_q, -np.inf)

    def deltas(self, epsilons: np.ndarray) -> np.ndarray:
        """Return δ at each ε, which is the hockey-stick divergence E[1 − e^(ε − loss)]₊."""
        under_p, log_under_q = self._tails
        above = np.searchsorted(self.values, epsilons, side="right")
        return np.asarray(under_p[above] - np.exp(epsilons + log_under_q[above]))

    def epsilon(self, delta: float) -> float:
        """Return the least ε that holds at this δ."""
        if self.infinite >= delta:
            return math.inf
        at = int(np.argmax(self.deltas(self.values) <= delta))
        under_p, log_under_q = self._tails
        if under_p[at] <= delta:
            return 0.0
        return max(math.log(under_p[at] - delta) - float(log_under_q[at]), 0.0)


Parts = Sequence[tuple[Losses, int]]  # Each on the same grid, with how often it is composed.


def window(parts: Parts) -> tuple[float, float]:
    """Return the range in which the composed loss lies, by Bernstein's inequality."""
    parts = [(losses, count) for losses, count in parts if count]
    mean, variance = np.sum([count * np.array(losses.moments) for losses, count in parts], axis=0)
    spread = max(np.ptp(losses.values) for losses, _ in parts)
    reach = math.sqrt(2 * _LOG_TAIL * variance) + 2 / 3 * _LOG_TAIL * spread
    least, most = np.sum([count * losses.values[[0, -1]] for losses, count in parts], axis=0)
    return max(mean - reach, least), min(mean + reach, most)


def compose(parts: Parts) -> Losses:
    """Return the law of the sum of all parts' losses, by the FFT."""
    from scipy import fft

    step = parts[0][0].step
    low, high = window(parts)
    first = math.floor(low / step)
    window_points = math.ceil(high / step) - first + 1
    longest_part = max(len(losses.masses) for losses, _ in parts)
    size = fft.next_fast_len(max(window_points, longest_part), real=True)
    spectra = [(fft.rfft(losses.masses, size), count) for losses, count in parts if count]
    # Nearly all of a high power is zero, and a complex power is costly.
    alive = sum(count * np.log(np.abs(spectrum) + 1e-300) for spectrum, count in spectra) > -80
    product = np.zeros(size // 2 + 1, dtype=complex)
    product[alive] = np.prod([spectrum[alive] ** count for spectrum, count in spectra], axis=0)
    # Mass outside the window wraps into it, which only adds to δ.
    composed_first = sum(count * losses.first for losses, count in parts)
    masses = np.roll(fft.irfft(product, size), composed_first - first)
    infinite = sum(count * (losses.infinite + _ROUNDING_A_STEP) for losses, count in parts)
    outside_window = 2 * math.exp(-_LOG_TAIL)
    return Losses(step, first, np.maximum(masses, 0), infinite + outside_window)


def envelope(cases: Sequence[Parts], points: int = 8000) -> Losses:
    """Return one pair that dominates each of several compositions: the upper envelope of their δ(ε)."""
    windows = np.array([window(parts) for parts in cases])
    low, high = windows.max(axis=0)
    step = (high - low) / points
    first = math.floor(low / step)
    epsilons = (first + np.arange(points + 2)) * step
    # A case that lies wholly below the grid adds only its tail, which every other case's δ includes.
    curves = [
        compose(parts).deltas(epsilons)
        for parts, (_, top) in zip(cases, windows, strict=True)
        if top >= epsilons[0]
    ]
    return Losses.from_curve(step, first, np.max(curves, axis=0))
