/* The contract between the Cython loops and the register kernels.
 *
 * A tile is up to MR queries against NR entries. The entries come as a panel, whose layout is
 * private to the variant that packed it. Panels and tiles are always NR wide, so no kernel sees
 * an edge: the padding holds harmless numbers, and the caller ignores its scores.
 *
 * A kernel that takes floors sets bit c of hits[r] where score (r, c) is at least floors[r],
 * stores at least those scores, and returns whether it set any bit.
 */
#ifndef CDM_KERNELS_H
#define CDM_KERNELS_H

#include <stdint.h>

enum { MR = 6, NR = 64 };

/* Signed, log-linear histogram bins: 2^OCTAVE_BITS for each doubling of 1 + |x|. */
enum { OCTAVE_BITS = 13, OCTAVES = 32, HISTOGRAM_BINS = (2 * OCTAVES) << OCTAVE_BITS };

typedef struct {
    const void *queries; /* rows x depth */
    const void *panel;
    int64_t depth;
    int rows;
    /* Half of each bias, or both NULL. One half starts the sum and the other ends it, which
     * halves the largest partial sum of a close pair, and so its rounding error. */
    const void *row_halves;    /* rows, or rows x NR if per_score */
    const void *column_halves; /* NR */
    int per_score;
    void *out;
    int64_t stride; /* of out, in scores */
} cdm_product;

/* Kernels for one floating type. Every void pointer is to that type. */
typedef struct {
    /* Pack `count` rows, each times its own vector of weights unless `weights` is NULL. They are
     * the first rows, or those at `picks`, of which 2 NR can be read. */
    void (*pack)(const void *entries, int count, int64_t depth, const void *const *weights,
                 const int64_t *picks, void *panel);
    void (*product)(const cdm_product *job);
    int (*product_above)(const cdm_product *job, const double *floors, uint64_t *hits);
    double (*dot)(const void *query, const void *entry, const void *weights, int64_t depth);
    /* Sum of weights * row^2, always in double. */
    double (*squares)(const void *row, const double *weights, int64_t depth);
    int (*above)(const void *tile, int rows, const double *floors, uint64_t *hits);
    /* Combine `count` tiles that follow each other. `floors` may be NULL. */
    int (*logsumexp)(const void *tiles, int count, int rows, void *out, int64_t stride,
                     const double *floors, uint64_t *hits);
    /* The Normal-Gamma sums of logs, rows x NR; spreads.h gives the layouts. */
    void (*spreads)(const void *queries, int rows, int64_t depth, const void *shapes,
                    const void *panel, void *sums);
    /* Sum of exp(score - shift) over one row of a tile. */
    double (*sum_exp)(const void *scores, double shift);
    /* values <- 1 / (1 + exp(-(scale * values + offset))) */
    void (*sigmoid)(void *values, int64_t count, double scale, double offset);
    /* The bin of each (score - centre) * scale, plus HISTOGRAM_BINS where the labels agree. */
    void (*bins)(const void *tile, int rows, double centre, double scale,
                 const int32_t *row_labels, const int32_t *column_labels, int32_t *out);
    /* As `above`, but a score may instead reach its column's floor, if those are not NULL. */
    int (*reaches)(const void *tile, int rows, const double *row_floors,
                   const double *column_floors, uint64_t *hits);
    /* The sum of |w| softplus(sign(w) * (product + both biases)), w being `signed_weight`. Each
     * product is replaced by its slope, which is also added to `row_slope` and `column_slopes`. */
    double (*pair_loss)(void *products, int64_t count, double row_bias, const void *column_biases,
                        double signed_weight, double *row_slope, void *column_slopes);
} cdm_real_kernels;

/* An upper bound on a tile of a bilinear form, from 8-bit codes: both biases, plus
 * row_steps[r] * ((slack + <query r, entry c - 128>) * column_steps[c]
 *                 + row_errors[r] * column_lengths[c]).
 *
 * A variant with 32-bit sums takes one start a row: the slack, less 128 times the query's sum.
 * One with `short_sums` adds the low and the high half of each word apart, in 16 bits, for a run of
 * RUN_WORDS words. It takes `slacks`, and for each run two pairs of 16-bit numbers: a start, -128
 * times the sum of each half's codes, and the factors by which those codes count. No query code may
 * then exceed 63, nor the inner product of two halves 32767. */
enum { RUN_WORDS = 16, BIAS_PADDING = 32 };

typedef struct {
    const int64_t *row_of; /* MR: each row's query. A short tile repeats its last. */
    int rows;
    const void *panel; /* of unsigned bytes, packed four at a time as if they were floats */
    int64_t words;     /* the first of an entry's panel_words, which are all that are read */
    int64_t panel_words;
    /* These are indexed by query. */
    const int8_t *queries; /* words x 4 each */
    const int32_t *starts;
    const int32_t *factors;
    const int32_t *slacks;
    const float *row_steps;
    const float *row_errors;
    const float *row_biases; /* n_groups each, and BIAS_PADDING more at the end */
    int64_t n_groups;
    const int32_t *column_groups;
    const float *column_steps;
    const float *column_lengths;
    const float *column_biases;
    const float *column_floors; /* NULL, or with one group: a bound may reach these instead */
    float *out;                 /* MR x NR: the bounds of hits; with one group, less the row's bias */
} cdm_bound;

/* A tile of the outputs of tasks. The panel is the entries transposed: labels by the byte. */
typedef struct {
    const void *queries; /* rows x tasks */
    const void *panel;
    int64_t tasks;
    int rows;
    /* One a task. For labels, NULL or the weight of each of the 256 subsets of every 8 tasks. */
    const double *weights;
    double *out;
    int64_t stride;
} cdm_tasks;

enum { MIX_WIDTH = 16 };

/* Minus the 1-norm or 2-norm of per-feature distances, for one query against NR entries. */
typedef struct {
    const int64_t *lines; /* n_listed: the line of `terms` that each of the query's values picks */
    const double *terms;  /* lines of NR distances, already squared if `squared` */
    int64_t n_listed;
    const double *query;   /* n_computed x width */
    const double *entries; /* n_computed x width x NR */
    int64_t n_computed, width;
    int product; /* a computed distance is an inner product, not a sum of absolute differences */
    int squared;
    double *out;
} cdm_features;

/* Sketches lie in blocks. A block has a row of SKETCH_BLOCK bytes for each byte of a sketch, and in
 * it the byte 4 i + j belongs to the slot 8 j + i. Then come two words for each slot. The first
 * words hold a scale in the high half and a lean in the low, as bfloat16. The others are biases.
 *
 * Each half of a sketch's byte picks one of 16 numbers, at most TABLE_LIMIT, from a table of its
 * own. With their sum, which must fit 16 bits, a slot's bound is
 * (sum * step + margin) * scale + lean * product + bias + level. */
enum { SKETCH_BLOCK = 32, TABLE_LIMIT = 31, VISITS_AHEAD = 5 };

typedef struct {
    const uint8_t *blocks;
    int64_t bytes;         /* of a sketch; a multiple of 4 */
    const uint8_t *tables; /* 2 x 16 for each byte, the low half first */
    float step, cut;
} cdm_sketches;

typedef struct {
    int32_t block, rank; /* the rank is only handed on */
    float margin, doubt, product, level;
} cdm_visit;

typedef struct {
    float bound, hope; /* the hope is lower by doubt * scale */
    int32_t place, rank;
} cdm_candidate;

typedef struct {
    const char *name;
    cdm_real_kernels real[2]; /* float, double */
    /* Add to `hits` the scores whose bound reaches the floor. */
    int (*bound_above)(const cdm_bound *job, const double *floors, uint64_t *hits);
    /* The inner products, modulo 2^32, of a query with the first `count` rows of unsigned codes, or
     * with those at `picks`. The query has its even elements first, and then the odd ones. `width`
     * is a multiple of 8, and `out` has room for a multiple of 4. */
    void (*code_products)(const int16_t *query, const uint8_t *codes, int64_t width,
                          const int64_t *picks, int64_t count, uint32_t *out);
    /* List the slots whose bound reaches the cut, and return how many. The blocks of VISITS_AHEAD
     * more visits than `count` are fetched. */
    int (*scan_sketches)(const cdm_sketches *job, const cdm_visit *visits, int count,
                         cdm_candidate *found);
    /* The weight of the tasks whose labels, of `width` bytes, differ, over `divisor`. */
    void (*mismatches)(const cdm_tasks *job, int width, double divisor);
    void (*squared_differences)(const cdm_tasks *job);
    /* shares @ rows, for a square matrix. It and `out` are padded to a multiple of MIX_WIDTH. */
    void (*mix_rows)(const double *shares, const double *rows, int64_t count, int64_t width,
                     double *out);
    void (*features)(const cdm_features *job);
    int short_sums;
    double bound_cost; /* of a tile of bounds, as a share of a float tile */
    /* Run multiply-adds from registers alone, to measure the peak. Returns how many. */
    double (*spin)(int64_t rounds);
} cdm_kernels;

/* The variants that are compiled in and that this CPU runs, slowest first; NULL past the end. */
const cdm_kernels *cdm_runnable(int position);

#endif
