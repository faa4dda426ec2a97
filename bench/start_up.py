"""A short job as a whole process: start Python, import, load a mapped gallery, search once."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import cdm

from gaussian_data import World
from harness import agree, main, process, race, report

SEARCH = """
import numpy, cdm
print(cdm.load("gallery.cdm", mmap=True, verify=False).search(numpy.load("query.npy")).index[0, 0])
"""


def search_once() -> None:
    world = World(128)
    entries = world.strangers(100_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cdm.save(cdm.Gallery(world.measure, entries), folder / "gallery.cdm")
        np.save(folder / "query.npy", entries[[7]])
        scripts = {"cdm": SEARCH, "numpy": "import numpy"}
        contenders = {key: process(folder, sys.executable, "-c", scripts[key]) for key in scripts}
        seconds, outputs = race(contenders, rounds=9)
    agree(int(outputs["cdm"].stdout) == 7, "the best entry")
    ratio, note = seconds["cdm"] / seconds["numpy"], f"{seconds['cdm'] * 1e3:.0f} ms"
    report("100,000 entries, over the time of importing NumPy", ratio, "x", most=3, note=note)


if __name__ == "__main__":
    main({"search_once": search_once}, __doc__)
