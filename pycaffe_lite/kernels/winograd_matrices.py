"""The transforms of Winograd's minimal filtering F(m, r), built from their interpolation points.

For r weights g and m + r - 1 inputs d, the m outputs are Aᵀ ((G g) ⊙ (Bᵀ d)).
"""

import functools
import math
from fractions import Fraction
from typing import NamedTuple

Matrix = tuple[tuple[float, ...], ...]

# Besides 0 and infinity, points come in ± pairs, so that transforms share their even and odd halves.
# Points near 1 in size keep the rounding error low.
PAIRS = {4: ("1",), 6: ("2/3", "3/2"), 8: ("1", "1/2", "2")}


class Transforms(NamedTuple):
    inputs: Matrix  # Bᵀ
    weights: Matrix  # G
    outputs: Matrix  # Aᵀ


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


def _with_roots(roots: list[Fraction], length: int) -> tuple[float, ...]:
    """The coefficients of the monic polynomial, lowest first."""
    coefficients = [Fraction(1)] + [Fraction(0)] * (length - 1)
    for root in roots:
        coefficients = [lower - root * same for lower, same in zip([Fraction(0), *coefficients], coefficients)]
    return tuple(map(float, coefficients))


@functools.cache
def transforms(m: int, r: int) -> Transforms:
    n = m + r - 1
    points = [Fraction(0), *(sign * Fraction(point) for point in PAIRS[n] for sign in (1, -1))]
    others = {p: [q for q in points if q != p] for p in points}

    def at_infinity(length: int) -> tuple[float, ...]:
        return (0.0,) * (length - 1) + (1.0,)

    inputs = [_with_roots(others[p], n) for p in points]
    weights = [tuple(float(p**k / math.prod(p - q for q in others[p])) for k in range(r)) for p in points]
    outputs = [tuple(float(p**k) for k in range(m)) for p in points]
    return Transforms(
        (*inputs, _with_roots(points, n)), (*weights, at_infinity(r)), transposed((*outputs, at_infinity(m)))
    )
