"""What this installation is and how it runs."""

import platform
from importlib.metadata import version

from cdm._core import isa
from cdm._engine.threads import thread_limit

__version__ = version("canonical-distance")


def show_config() -> None:
    """Print the versions, the instruction set and the threads in use, for bug reports.

    The environment variable ``CDM_ISA`` forces one of the available instruction sets. Threads
    follow ``OMP_NUM_THREADS``, threadpoolctl, the CPU affinity and the cgroup's quota.

    Examples
    --------
    >>> cdm.show_config()  # doctest: +ELLIPSIS
    cdm ...
    """
    lines = {
        "cdm": __version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
        "instruction set": f"{isa.current()} (available: {', '.join(isa.available())})",
        "OpenMP": isa.openmp_version() or "not built in",
        "threads": thread_limit(),
    }
    print("\n".join(f"{name:<17}{value}" for name, value in lines.items()))
