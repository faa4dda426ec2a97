/* The little that the core asks of OpenMP, with answers for a build that has none. */
#ifdef _OPENMP
#include <omp.h>

static inline int cdm_openmp_version(void) { return _OPENMP; }
static inline int cdm_requested_threads(void) { return omp_get_max_threads(); }
#else
static inline int cdm_openmp_version(void) { return 0; }
static inline int cdm_requested_threads(void) { return 1; }
#endif

/* A forked child hangs on the pool of threads that it inherits. libgomp can give it up first.
 * LLVM's runtime cannot, and scikit-learn turns its own remedy off, so there a child stays alone. */
#if defined(_OPENMP) && defined(_LIBGOMP_OMP_LOCK_DEFINED) && !defined(_WIN32)
#include <dlfcn.h>

/* What was compiled for libgomp may run on LLVM's runtime, as it does under conda. */
static int cdm_child_can_use_threads(void) {
    Dl_info runtime;
    if (!dladdr((void *)omp_get_max_threads, &runtime)) return 0;
    void *library = dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return 0;
    int is_llvm = dlsym(library, "__kmpc_fork_call") != NULL;
    dlclose(library);
    return !is_llvm;
}

static inline void cdm_release_threads(void) { omp_pause_resource_all(omp_pause_soft); }
#else
static inline int cdm_child_can_use_threads(void) { return 0; }
static inline void cdm_release_threads(void) {}
#endif
