/* The little that the core asks of OpenMP, with answers for a build that has none. */
#ifdef _OPENMP
#include <omp.h>

static inline int cdm_openmp_version(void) { return _OPENMP; }
static inline int cdm_requested_threads(void) { return omp_get_max_threads(); }
#else
static inline int cdm_openmp_version(void) { return 0; }
static inline int cdm_requested_threads(void) { return 1; }
#endif

/* libgomp's child hangs on the pool of threads that a fork leaves behind. Other runtimes cope. */
static inline void cdm_release_threads(void) {
#if defined(_OPENMP) && defined(_LIBGOMP_OMP_LOCK_DEFINED)
    omp_pause_resource_all(omp_pause_soft);
#endif
}
