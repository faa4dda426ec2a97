from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "kernels.h" nogil:
    enum:
        MR
        NR
        OCTAVE_BITS
        HISTOGRAM_BINS
        MIX_WIDTH
        RUN_WORDS
        BIAS_PADDING
        SKETCH_BLOCK
        TABLE_LIMIT
        VISITS_AHEAD

    ctypedef struct Product "cdm_product":
        const void* queries
        const void* panel
        int64_t depth
        int rows
        const void* row_halves
        const void* column_halves
        int per_score
        void* out
        int64_t stride

    ctypedef struct RealKernels "cdm_real_kernels":
        void (*pack)(const void*, int, int64_t, const void**, const int64_t*, void*) noexcept nogil
        void (*product)(const Product*) noexcept nogil
        int (*product_above)(const Product*, const double*, uint64_t*) noexcept nogil
        double (*dot)(const void*, const void*, const void*, int64_t) noexcept nogil
        double (*squares)(const void*, const double*, int64_t) noexcept nogil
        int (*above)(const void*, int, const double*, uint64_t*) noexcept nogil
        int (*logsumexp)(
            const void*, int, int, void*, int64_t, const double*, uint64_t*
        ) noexcept nogil
        void (*spreads)(const void*, int, int64_t, const void*, const void*, void*) noexcept nogil
        double (*sum_exp)(const void*, double) noexcept nogil
        void (*sigmoid)(void*, int64_t, double, double) noexcept nogil
        void (*bins)(
            const void*, int, double, double, const int32_t*, const int32_t*, int32_t*
        ) noexcept nogil
        int (*reaches)(const void*, int, const double*, const double*, uint64_t*) noexcept nogil
        double (*pair_loss)(
            void*, int64_t, double, const void*, double, double*, void*
        ) noexcept nogil

    ctypedef struct Bound "cdm_bound":
        const int64_t* row_of
        const int8_t* queries
        const void* panel
        int64_t words
        int64_t panel_words
        int rows
        const int32_t* starts
        const int32_t* factors
        const int32_t* slacks
        const float* row_steps
        const float* row_errors
        const float* row_biases
        int64_t n_groups
        const int32_t* column_groups
        const float* column_steps
        const float* column_lengths
        const float* column_biases
        const float* column_floors
        float* out

    ctypedef struct Tasks "cdm_tasks":
        const void* queries
        const void* panel
        int64_t tasks
        int rows
        const double* weights
        double* out
        int64_t stride

    ctypedef struct Features "cdm_features":
        const int64_t* lines
        const double* terms
        int64_t n_listed
        const double* query
        const double* entries
        int64_t n_computed
        int64_t width
        int product
        int squared
        double* out

    ctypedef struct Sketches "cdm_sketches":
        const uint8_t* blocks
        int64_t bytes
        const uint8_t* tables
        float step
        float cut

    ctypedef struct Visit "cdm_visit":
        int32_t block
        int32_t rank
        float margin
        float doubt
        float product
        float level

    ctypedef struct Candidate "cdm_candidate":
        float bound
        float hope
        int32_t place
        int32_t rank

    ctypedef struct Kernels "cdm_kernels":
        const char* name
        RealKernels real[2]
        int (*bound_above)(const Bound*, const double*, uint64_t*) noexcept nogil
        void (*code_products)(
            const int16_t*, const uint8_t*, int64_t, const int64_t*, int64_t, uint32_t*
        ) noexcept nogil
        int (*scan_sketches)(const Sketches*, const Visit*, int, Candidate*) noexcept nogil
        void (*mismatches)(const Tasks*, int, double) noexcept nogil
        void (*squared_differences)(const Tasks*) noexcept nogil
        void (*mix_rows)(const double*, const double*, int64_t, int64_t, double*) noexcept nogil
        void (*features)(const Features*) noexcept nogil
        int short_sums
        double bound_cost
        double (*spin)(int64_t) noexcept nogil

    const Kernels* cdm_runnable(int position)


cdef extern from * nogil:
    """
    /* Without the assembly, GCC drops a function that does nothing but prefetch. */
    static inline void prefetch_line(const void *address) {
        __builtin_prefetch(address);
        __asm__ volatile("");
    }
    """
    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    void prefetch_line(const void* address)


cdef const Kernels* active() noexcept nogil
