"""Sending parcels from every task to every place, as a graph that Dask can rerun."""

import pickle
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cdm._util.types import Indices
from cdm.distributed import _tasks

# The parcels for each place. They are pickled, so that Dask knows their size and can spill them.
Mail: TypeAlias = dict[int, list[bytes]]

# A task sends to at most so many others. More places take further stages, and each moves all data.
_FAN = 32


def addressed(places: Indices, parcel: Callable[[Indices], Any]) -> Mail:
    """``parcel`` packs the things at some positions, which all go to one place."""
    order = np.argsort(places, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(places[order])) + 1)
    return {int(places[run[0]]): [pickle.dumps(parcel(run))] for run in runs if len(run)}


def opened(mail: Mail) -> list[Any]:
    return [pickle.loads(parcel) for parcels in mail.values() for parcel in parcels]


def together(*mails: Mail) -> Mail:
    joined: Mail = defaultdict(list)
    for mail in mails:
        for place, parcels in mail.items():
            joined[place] += parcels
    return dict(joined)


def exchanged(mails: list[_tasks.Task], n_places: int) -> list[_tasks.Task]:
    """The mail of each place. Each stage brings a parcel's box one digit nearer to its place."""
    count = max(len(mails), n_places, 2)
    n_stages = int(np.ceil(np.log(count) / np.log(_FAN) - 1e-9))
    base, boxes = int(np.ceil(count ** (1 / n_stages))), dict(enumerate(mails))
    for step in (base**stage for stage in range(n_stages)):
        arriving = defaultdict(list)
        for box, mail in boxes.items():
            parts = _tasks.task(_by_digit, mail, step, base)
            for digit in range(base):
                arriving[box + (digit - box // step % base) * step].append(parts[digit])
        boxes = {box: _tasks.task(together, *parts) for box, parts in arriving.items()}
    return [boxes[place] for place in range(n_places)]


def _by_digit(mail: Mail, step: int, base: int) -> list[Mail]:
    parts: list[Mail] = [{} for _ in range(base)]
    for place, parcels in mail.items():
        parts[place // step % base][place] = parcels
    return parts
