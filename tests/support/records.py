"""Made-up people, some of them entered twice with a slip."""

import numpy as np
import pandas as pd

_SYLLABLES = [first + vowel for first in "bdfgklmnprstvz" for vowel in "aeiou"]


def people(n_people=120, n_copies=80, seed=0):
    """A frame with a column of each kind, and each row's person."""
    rng = np.random.default_rng(seed)

    def words(length):
        return ["".join(parts) for parts in rng.choice(_SYLLABLES, (n_people, length))]

    columns = {
        "name": [f"{a} {b}" for a, b in zip(words(3), words(4), strict=True)],
        "street": words(5),
        "town": rng.choice(["york", "bath", "ely"], n_people, p=[0.8, 0.15, 0.05]),
        "height": rng.normal(170, 10, n_people).round(1),
        "born": np.datetime64("1950-01-01") + rng.integers(20_000, size=n_people).astype("m8[D]"),
    }
    y = np.sort(np.r_[np.arange(n_people), rng.integers(n_people, size=n_copies)])
    frame = pd.DataFrame(columns).iloc[y].reset_index(drop=True)
    for row in np.flatnonzero(np.diff(y) == 0) + 1:
        column, place = rng.choice(["name", "street"]), rng.integers(10)
        text = frame.loc[row, column]
        frame.loc[row, column] = text[:place] + "x" + text[place + 1 :]
        if rng.random() < 0.2:
            frame.loc[row, "height"] = np.nan
    return frame, y


def names(**settings):
    frame, y = people(**settings)
    return (frame["name"] + " " + frame["street"]).tolist(), y
