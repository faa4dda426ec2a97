"""Fitting, searching and grouping data that is larger than one machine, on Dask.

It needs the ``dask`` extra. Work runs on the ``client`` that you pass, or else on Dask's current
scheduler, which is threaded unless a ``Client`` is open.
"""

from cdm.distributed._cluster import cluster
from cdm.distributed._fit import fit
from cdm.distributed._gallery import ShardedGallery

__all__ = ["ShardedGallery", "cluster", "fit"]
