"""Made-up data."""

import numpy as np

PAPER = {"shrinkage": 0, "length_norm": False, "calibrate": False}


def random_model(rng, depth, rank=None, strength=3.0):
    """A mean, a between-class covariance of some rank, and a within-class one."""
    signal = rng.normal(size=(depth, depth if rank is None else rank))
    noise = rng.normal(size=(depth, depth))
    return (
        5 * rng.normal(size=depth),
        strength * signal @ signal.T / depth,
        noise @ noise.T / depth + 0.2 * np.eye(depth),
    )


def draw(rng, model, sizes):
    """Rows and labels of classes with these sizes."""
    mean, between, within = model
    y = np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.multivariate_normal(mean, between, len(sizes))
    return centres[y] + rng.multivariate_normal(np.zeros(len(mean)), within, len(y)), y


def classes(n_classes=30, size=5, depth=4, seed=0):
    rng = np.random.default_rng(seed)
    return draw(rng, random_model(rng, depth), np.full(n_classes, size))


def layouts(X, folder):
    """The same numbers as people really hold them, by name."""
    import pandas as pd
    import polars as pl

    read_only = X.copy()
    read_only.flags.writeable = False
    misaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    misaligned[:] = X
    np.save(folder / "rows.npy", X)
    return {
        "list": X.tolist(),
        "fortran": np.asfortranarray(X),
        "strided": np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
        "reversed": X[::-1].copy()[::-1],
        "read-only": read_only,
        "misaligned": misaligned,
        "big-endian": X.astype(X.dtype.newbyteorder(">")),
        "memory-mapped": np.load(folder / "rows.npy", mmap_mode="r"),
        "objects": X.astype(object),
        "pandas": pd.DataFrame(X),
        "polars": pl.DataFrame(X),
    }
