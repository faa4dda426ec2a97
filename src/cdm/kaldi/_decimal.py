"""`%.7g`, which is how Kaldi prints a score, on a whole array at once.

Every number without an exponent is a subsequence of `-0.000d.d.d.d.d.d.d`. Which characters stay
depends only on its sign, its magnitude and its count of trailing zeros. So a table gives that
pattern, the digits are masked into it, and the caller drops the zero bytes left between them.

With Python's own formatting, a list of trials is scored under five times as fast as by Kaldi.
pandas is slower still, and Arrow cannot print seven digits.
"""

import numpy as np

from cdm._util.types import Array, Doubles

_DIGITS = 7
# The powers of ten of the first digit at which %g uses no exponent.
_EXPONENTS = range(-4, _DIGITS)
_FIRST_DIGIT = len("-0.000")
WIDTH = _FIRST_DIGIT + 2 * _DIGITS - 1


def _pattern(negative: bool, exponent: int, trailing_zeros: int) -> bytes:
    n_digits = max(_DIGITS - trailing_zeros, exponent + 1)
    prefix = b"0." + b"0" * (-exponent - 1) if exponent < 0 else b""
    digits = bytearray(b"\0".join([b"\xff"] * n_digits))
    if 0 <= exponent < n_digits - 1:
        digits[2 * exponent + 1] = ord(".")
    return ((b"-" * negative + prefix).ljust(_FIRST_DIGIT, b"\0") + digits).ljust(WIDTH, b"\0")


_PATTERNS = np.array(
    [
        _pattern(negative, exponent, trailing_zeros)
        for negative in (False, True)
        for exponent in _EXPONENTS
        for trailing_zeros in range(_DIGITS)
    ]
)
_POWERS = np.array([float(f"1e{exponent}") for exponent in _EXPONENTS])
_SCALES = np.array([float(10 ** (_DIGITS - 1 - exponent)) for exponent in _EXPONENTS])
# For each number below 10,000: its four characters as one word, and how many zeros it ends in.
_QUARTETS = np.arange(10_000)[:, None]
_CHARACTERS = (_QUARTETS // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8).view(np.uint32)
_TRAILING_ZEROS = (_QUARTETS % [10, 100, 1000, 10_000] == 0).sum(axis=1)


def format_numbers(values: Doubles) -> Array:
    """(n, WIDTH) bytes: each row is a number's text once its zero bytes are dropped."""
    magnitudes = np.minimum(np.abs(values), 10.0**_DIGITS)
    decade = np.maximum(np.searchsorted(_POWERS, magnitudes, side="right") - 1, 0)
    scaled = magnitudes * _SCALES.take(decade)
    rounded = np.rint(scaled)
    # Left to Python: exponents, infinities, zero, and halves that the product may have rounded to.
    unusual = (magnitudes < _POWERS[0]) | (rounded >= 10**_DIGITS) | (abs(scaled - rounded) == 0.5)
    rounded[unusual] = 10 ** (_DIGITS - 1)

    high, low = np.divmod(rounded.astype(np.int64), 10_000)
    zeros = _TRAILING_ZEROS.take(low) + (low == 0) * _TRAILING_ZEROS.take(high)
    text = _PATTERNS.take(((values < 0) * len(_EXPONENTS) + decade) * _DIGITS + zeros)
    characters: Array = text.view(np.uint8).reshape(-1, WIDTH)
    digits = _CHARACTERS.take(np.column_stack([high, low])).view(np.uint8)
    for place in range(_DIGITS):
        characters[:, _FIRST_DIGIT + 2 * place] &= digits[:, 1 + place]
    text[unusual] = [b"%.7g" % value for value in values[unusual].tolist()]
    return characters
