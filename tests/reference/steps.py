"""The steps from a row to its features, one number at a time."""

import math


def scaled(row, mean, factors, least, most):
    values = zip(row, mean, factors, strict=True)
    return [min(max((x - centre) * factor, least), most) for x, centre, factor in values]


def squares(row, weights, constants):
    return [
        math.fsum(w * x**2 for w, x in zip(own, row, strict=True)) + constant
        for own, constant in zip(weights, constants, strict=True)
    ]


def unit_length(row, least):
    length = max(math.hypot(*row), least)
    return [x / length if length else 0.0 for x in row]


def radial(row, landmarks, sharpness):
    return [math.exp(-sharpness * math.dist(row, landmark) ** 2) for landmark in landmarks]


def interpolated(x, knots, values, slope, tail):
    if x <= knots[0] or x >= knots[-1]:
        end = 0 if x <= knots[0] else -1
        return values[end] + tail * math.tanh(slope * (x - knots[end]))
    k = max(k for k, knot in enumerate(knots) if knot <= x)
    return values[k] + (values[k + 1] - values[k]) * (x - knots[k]) / (knots[k + 1] - knots[k])
