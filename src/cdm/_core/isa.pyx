"""Which instruction set and which OpenMP runtime the core uses."""

from cython.parallel cimport prange

import os


cdef extern from "openmp.h" nogil:
    int cdm_openmp_version()
    int cdm_requested_threads()
    bint cdm_child_can_use_threads()
    void cdm_release_threads()

cdef bint alone = False
cdef bint child_can_use_threads = cdm_child_can_use_threads()
cdef const Kernels* chosen = NULL


cdef const Kernels* active() noexcept nogil:
    return chosen


def available():
    """The variants that this build has and this CPU runs, slowest first."""
    names = []
    while cdm_runnable(len(names)) != NULL:
        names.append(cdm_runnable(len(names)).name.decode())
    return names


def current():
    return chosen.name.decode()


def use(name):
    """Switch variant. Forms that already exist keep theirs."""
    global chosen
    names = available()
    if name not in names:
        raise ValueError(
            f"CDM_ISA={name!r} is not an instruction set that this build and CPU run. "
            f"Unset it, or choose one of {names}."
        )
    chosen = cdm_runnable(names.index(name))


def bound_cost():
    """The time of a tile of 8-bit bounds, as a share of that of a float32 tile."""
    return chosen.bound_cost


def openmp_version():
    """The date of the OpenMP standard as yyyymm, or 0 for a build without it."""
    return cdm_openmp_version()


def requested_threads():
    return 1 if alone else cdm_requested_threads()


def release_threads():
    if child_can_use_threads:
        cdm_release_threads()


def note_fork():
    global alone
    alone = not child_can_use_threads


def spin(int64_t rounds, int threads):
    """Run float32 multiply-adds that touch no memory, and return how many."""
    cdef double count = 0
    cdef int _thread
    for _thread in prange(threads, nogil=True, num_threads=threads):
        count += chosen.spin(rounds)
    return count


use(os.environ.get("CDM_ISA") or available()[len(available()) - 1])
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=release_threads, after_in_child=note_fork)
