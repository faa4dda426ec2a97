"""The entries of one search, as a walker reads them. Many searches can share them."""

cimport cython

from cdm._core.isa cimport SKETCH_BLOCK
from cdm._core.walk.sketches cimport held_flips

import numpy as np

BLOCK = SKETCH_BLOCK


@cython.final
cdef class Lists(Holder):
    """The columns of a form, each in a slot of a list or else ``loose``.

    ``centres`` has the ``origin``, ``bias_length`` and ``least_length``, and each centre's
    ``codes``, ``steps``, ``lengths`` and ``biases``. ``blocks`` has the ``flips`` of the rotation,
    the block at which each list ``starts``, and the ``sketches``. ``columns`` gives the column of
    each slot, or -1, and ``groups`` its group. ``sizes`` counts the columns of each list. A list of
    size 0 is passed over.
    """

    def __init__(
        self, centres, blocks, Py_ssize_t n_columns, columns, sizes, loose, groups=None,
        int usual_group=0,
    ):
        count, depth, n_blocks = len(centres.codes), len(centres.origin), len(blocks.sketches)
        lists, slots = (count,), (n_blocks * SKETCH_BLOCK,)
        self.count, self.depth, self.n_columns = count, depth, n_columns
        self.origin = <const double*>self.hold(centres.origin, np.float64, (depth,))
        self.bias_length, self.least_length = centres.bias_length, centres.least_length
        self.centre_codes = <const uint8_t*>self.hold(
            centres.codes, np.uint8, (count, (depth + 7) // 8 * 8)
        )
        self.centre_steps = <const float*>self.hold(centres.steps, np.float32, lists)
        self.centre_lengths = <const float*>self.hold(centres.lengths, np.float32, lists)
        self.centre_biases = <const float*>self.hold(centres.biases, np.float32, lists)
        self.flips = held_flips(self, blocks.flips, depth)
        self.stages, self.width = len(blocks.flips), 2 * blocks.flips.shape[1]
        self.sketches.bytes = self.width // 8
        self.sketches.blocks = <const uint8_t*>self.hold(
            blocks.sketches, np.uint8, (n_blocks, self.width // 8 + 8, SKETCH_BLOCK)
        )
        self.starts = <const int64_t*>self.hold(blocks.starts, np.int64, (count + 1,))
        self.columns = <const int32_t*>self.hold(columns, np.int32, slots)
        self.sizes = <const int64_t*>self.hold(sizes, np.int64, lists)
        self.n_listed, self.n_loose, self.usual_group = sizes.sum(), len(loose), usual_group
        self.n_filled = len(filled := np.flatnonzero(sizes).astype(np.int32))
        self.filled = <const int32_t*>self.hold(filled, np.int32, filled.shape)
        self.loose = <const int64_t*>self.hold(loose, np.int64, (self.n_loose,))
        if groups is not None:
            self.groups = <const int32_t*>self.hold(groups, np.int32, slots)
        if (
            not count or slots[0] >= 2 ** 31
            or np.diff(blocks.starts, prepend=0, append=n_blocks).min() < 0
            or max(columns.max(initial=-1), loose.max(initial=-1)) >= n_columns
            or min(loose.min(initial=0), sizes.min(), usual_group) < 0
        ):
            raise ValueError("The lists are outside their blocks or their columns.")
