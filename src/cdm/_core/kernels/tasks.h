/* Kernels over the outputs of tasks. Their panels hold NR entries for each step of depth. */

typedef uint8_t label_bytes __attribute__((vector_size(VECTOR_BYTES)));

/* A byte counts up to 255 tasks, or has a bit for each of 8. */
enum { COUNTED_RUN = 255, WEIGHTED_RUN = 8, DOUBLES = VECTOR_BYTES / 8 };

/* For tasks first to stop: how many differ or, with `as_bits`, which. */
INLINE void compare_labels(const cdm_tasks *job, int64_t first, int64_t stop, int width,
                           int as_bits, uint8_t found[MR][NR]) {
    enum { WIDE = VECTOR_BYTES == 64 ? 1 : 2 };
    const uint8_t *queries[MR], *panel = job->panel;
    UNROLL for (int r = 0; r < MR; r++) {
        int row = r < job->rows ? r : job->rows - 1;
        queries[r] = (const uint8_t *)job->queries + row * job->tasks * width;
    }
    for (int column = 0; column < NR; column += WIDE * VECTOR_BYTES) {
        label_bytes agreed[MR][WIDE] = {{{0}}};
        for (int64_t task = first; task < stop; task++) {
            UNROLL for (int r = 0; r < MR; r++) {
                UNROLL for (int v = 0; v < WIDE; v++) {
                    label_bytes same = ~(label_bytes){0}, entries;
                    for (int64_t k = task * width; k < (task + 1) * width; k++) {
                        memcpy(&entries, panel + k * NR + column + v * VECTOR_BYTES, VECTOR_BYTES);
                        same &= (label_bytes)(entries == queries[r][k]);
                    }
                    if (as_bits) agreed[r][v] += agreed[r][v];
                    agreed[r][v] -= same; /* true is -1 */
                }
            }
        }
        const uint8_t all = (uint8_t)(as_bits ? (1 << (stop - first)) - 1 : stop - first);
        UNROLL for (int r = 0; r < MR; r++) {
            UNROLL for (int v = 0; v < WIDE; v++) {
                label_bytes differed = all - agreed[r][v];
                memcpy(&found[r][column + v * VECTOR_BYTES], &differed, VECTOR_BYTES);
            }
        }
    }
}

INLINE void mismatches_of(const cdm_tasks *job, int width, int weighted, double divisor) {
    const int64_t run = weighted ? WEIGHTED_RUN : COUNTED_RUN;
    const double *table = job->weights;
    double sums[MR][NR];
    uint8_t found[MR][NR];
    for (int r = 0; r < job->rows; r++) {
        for (int c = 0; c < NR; c += 8) __builtin_prefetch(job->out + r * job->stride + c, 1);
    }
    for (int64_t first = 0; first < job->tasks; first += run) {
        int64_t stop = first + run < job->tasks ? first + run : job->tasks;
        compare_labels(job, first, stop, width, weighted, found);
        for (int r = 0; r < job->rows; r++) {
            for (int c = 0; c < NR; c++) {
                double term = weighted ? table[found[r][c]] : found[r][c];
                sums[r][c] = first ? sums[r][c] + term : term;
            }
        }
        if (weighted) table += 256;
    }
    for (int r = 0; r < job->rows; r++) {
        double *out = job->out + r * job->stride;
        /* Adding zero clears the sign of a negative zero. */
        for (int c = 0; c < NR; c++) out[c] = sums[r][c] / divisor + 0.0;
    }
}

static void mismatches(const cdm_tasks *job, int width, double divisor) {
    if (width == 1 && !job->weights) mismatches_of(job, 1, 0, divisor);
    else if (width == 1) mismatches_of(job, 1, 1, divisor);
    else if (width == 2) mismatches_of(job, 2, job->weights != NULL, divisor);
    else mismatches_of(job, width, job->weights != NULL, divisor);
}

static void squared_differences(const cdm_tasks *job) {
    enum { CHAINS = 8 };
    for (int column = 0; column < NR; column += CHAINS * DOUBLES) {
        for (int r = 0; r < job->rows; r++) {
            const double *query = (const double *)job->queries + r * job->tasks;
            const double *entries = (const double *)job->panel + column;
            vec_f64 sums[CHAINS] = {{0}};
            for (int64_t task = 0; task < job->tasks; task++, entries += NR) {
                UNROLL for (int v = 0; v < CHAINS; v++) {
                    vec_f64 gap = load_f64(entries + v * DOUBLES) - query[task];
                    sums[v] += gap * job->weights[task] * gap;
                }
            }
            UNROLL for (int v = 0; v < CHAINS; v++) {
                store_f64(job->out + r * job->stride + column + v * DOUBLES, sums[v]);
            }
        }
    }
}

static void mix_rows(const double *shares, const double *rows, int64_t count, int64_t width,
                     double *out) {
    for (int64_t column = 0; column < count; column += 2 * DOUBLES) {
        vec_f64 low = {0}, high = {0};
        for (int64_t row = 0; row < count; row++) {
            low += shares[row] * load_f64(rows + row * width + column);
            high += shares[row] * load_f64(rows + row * width + column + DOUBLES);
        }
        store_f64(out + column, low);
        store_f64(out + column + DOUBLES, high);
    }
}
