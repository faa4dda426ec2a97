"""The compiled core. It knows arrays, not measures.

A *form* is a matrix of scores that does not exist yet: it can compute any tile of up to 6
queries by 64 entries, and any single pair. A *sink* keeps what the caller wants of the tiles.
``loops.scan`` is the one loop that joins any form to any sink, on any number of threads.

A sink that wants only high scores shows the form a floor for each query. The form then reports
just the scores that reach it, which lets it test them in registers, skip exponentials, or look
at 8-bit codes first. ``form.pxd`` and ``sink.pxd`` give both contracts, ``kernels/kernels.h``
that of the C register kernels.

The best k of a bilinear form have a loop of their own, ``sieve``, which puts off exact scoring.
``walk`` takes one query through partitions, and ``desk`` answers a call of a few rows.

Forms and sinks serve one call at a time, and only a desk keeps them for the next. They check the
type and shape of every array they are given, so that no mistake in Python can reach memory.
"""

from importlib import import_module

from cdm._util.affinity import unpinned

with unpinned():
    import_module("cdm._core.isa")  # loads the OpenMP runtime
