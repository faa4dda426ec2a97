/* Inner products: the register tile, and one pair at a time.
 *
 * A tile sums each score in order of depth in a lane of its own, so a score does not depend on
 * where in a tile it falls or on the rows beside it.
 */

INLINE vec TYPED(half_bias)(const cdm_product *job, int row, int column, enum biases biases) {
    const real *rows = job->row_halves, *columns = job->column_halves;
    if (biases == NO_BIASES) return splat(0);
    vec own = biases == PER_SCORE ? load(rows + row * NR + column) : splat(rows[row]);
    return own + load(columns + column);
}

/* `height` rows against `width` vectors of entries, which are whole strips from `column` on. */
INLINE int TYPED(strip)(const cdm_product *job, int height, int width, int column,
                        const double *floors, uint64_t *hits, enum biases biases, int last) {
    const int64_t depth = job->depth;
    const real *entries = (const real *)job->panel + column * depth;
    const real *queries[MR];
    real *out[MR];
    int rows[MR];
    vec sums[MR][LEAST_SUMS];

    UNROLL for (int r = 0; r < height; r++) {
        /* A short tile repeats its last row. */
        rows[r] = r < job->rows ? r : job->rows - 1;
        queries[r] = (const real *)job->queries + rows[r] * depth;
        out[r] = (real *)job->out + rows[r] * job->stride + column;
        UNROLL for (int v = 0; v < width; v++) {
            sums[r][v] = TYPED(half_bias)(job, rows[r], column + v * LANES, biases);
            if (!floors) __builtin_prefetch(out[r] + v * LANES, 1);
        }
    }
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; k++) {
        vec step[LEAST_SUMS];
        /* The next tile's queries follow these, and may be far from the cache. */
        if (last) __builtin_prefetch(queries[0] + MR * (depth + k), 0, 2);
        UNROLL for (int v = 0; v < width; v++) {
            step[v] = load(entries + (v / VECTORS * depth + k) * STRIP + v % VECTORS * LANES);
        }
        UNROLL for (int r = 0; r < height; r++) {
            vec query = splat(queries[r][k]);
            UNROLL for (int v = 0; v < width; v++) sums[r][v] += query * step[v];
        }
    }
    /* Have the biases read again: kept in registers, they would push the sums out. */
    __asm__ volatile("" ::: "memory");

    int any = 0;
    UNROLL for (int r = 0; r < height; r++) {
        UNROLL for (int v = 0; v < width; v++) {
            sums[r][v] += TYPED(half_bias)(job, rows[r], column + v * LANES, biases);
        }
        if (floors) {
            vec floor = splat((real)floors[rows[r]]), best = sums[r][0];
            UNROLL for (int v = 1; v < width; v++) best = larger(best, sums[r][v]);
            if (__builtin_expect(!at_least(best, floor), 1)) continue;
            UNROLL for (int v = 0; v < width; v++) {
                hits[rows[r]] |= at_least(sums[r][v], floor) << (column + v * LANES);
            }
            any = 1;
        }
        UNROLL for (int v = 0; v < width; v++) store(out[r] + v * LANES, sums[r][v]);
    }
    return any;
}

INLINE int TYPED(strips)(const cdm_product *job, const double *floors, uint64_t *hits,
                         enum biases biases) {
    int any = 0;
    enum { FOR_ONE = LEAST_SUMS < NR / LANES ? LEAST_SUMS : NR / LANES, FOR_TWO = LEAST_SUMS / 2 };
    for (int column = 0; job->rows == 1 && column < NR; column += FOR_ONE * LANES) {
        any |= TYPED(strip)(job, 1, FOR_ONE, column, floors, hits, biases, 0);
    }
    for (int column = 0; job->rows == 2 && column < NR; column += FOR_TWO * LANES) {
        any |= TYPED(strip)(job, 2, FOR_TWO, column, floors, hits, biases, 0);
    }
    for (int column = 0; job->rows > 2 && column < NR; column += STRIP) {
        if (column + STRIP < NR) {
            any |= TYPED(strip)(job, MR, VECTORS, column, floors, hits, biases, 0);
        } else {
            any |= TYPED(strip)(job, MR, VECTORS, column, floors, hits, biases, 1);
        }
    }
    return any;
}

INLINE int TYPED(tile)(const cdm_product *job, const double *floors, uint64_t *hits) {
    if (!job->row_halves) return TYPED(strips)(job, floors, hits, NO_BIASES);
    if (job->per_score) return TYPED(strips)(job, floors, hits, PER_SCORE);
    return TYPED(strips)(job, floors, hits, PER_ROW);
}

static void TYPED(product)(const cdm_product *job) { TYPED(tile)(job, NULL, NULL); }

__attribute__((nonnull)) static int TYPED(product_above)(const cdm_product *job,
                                                         const double *floors, uint64_t *hits) {
    memset(hits, 0, MR * sizeof *hits);
    return TYPED(tile)(job, floors, hits);
}

INLINE vec TYPED(weighed)(const real *entry, const real *weights, int64_t k) {
    return weights ? load(entry + k) * load(weights + k) : load(entry + k);
}

INLINE double TYPED(weighted_dot)(const real *query, const real *entry, const real *weights,
                                  int64_t depth) {
    vec sums[4] = {{0}};
    int64_t k = 0;
    for (; k + 4 * LANES <= depth; k += 4 * LANES) {
        UNROLL for (int v = 0; v < 4; v++) {
            sums[v] += load(query + k + v * LANES) * TYPED(weighed)(entry, weights, k + v * LANES);
        }
    }
    for (; k + LANES <= depth; k += LANES) {
        sums[0] += load(query + k) * TYPED(weighed)(entry, weights, k);
    }
    real rest = 0;
    for (; k < depth; k++) rest += query[k] * (weights ? entry[k] * weights[k] : entry[k]);
    return (double)total((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest;
}

static double TYPED(dot)(const void *query, const void *entry, const void *weights, int64_t depth) {
    if (weights) return TYPED(weighted_dot)(query, entry, weights, depth);
    return TYPED(weighted_dot)(query, entry, NULL, depth);
}

static double TYPED(squares)(const void *row, const double *weights, int64_t depth) {
    enum { CHAINS = 16 };
    const real *values = row;
    double sums[CHAINS] = {0}, sum = 0;
    int64_t k = 0;
    for (; k + CHAINS <= depth; k += CHAINS) {
        for (int i = 0; i < CHAINS; i++) sums[i] += weights[k + i] * values[k + i] * values[k + i];
    }
    for (; k < depth; k++) sum += weights[k] * values[k] * values[k];
    for (int i = 0; i < CHAINS; i++) sum += sums[i];
    return sum;
}
