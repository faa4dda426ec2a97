/* What is done to scores once they exist: comparing, combining and binning. */

static int TYPED(above)(const void *tile, int rows, const double *floors, uint64_t *hits) {
    uint64_t any = 0;
    for (int r = 0; r < rows; r++) {
        const real *scores = (const real *)tile + r * NR;
        vec floor = splat((real)floors[r]);
        uint64_t bits = 0;
        UNROLL for (int c = 0; c < NR; c += LANES) bits |= at_least(load(scores + c), floor) << c;
        any |= hits[r] = bits;
    }
    return any != 0;
}

static int TYPED(reaches)(const void *tile, int rows, const double *row_floors,
                          const double *column_floors, uint64_t *hits) {
    real floors[NR];
    uint64_t any = 0;
    if (!column_floors) return TYPED(above)(tile, rows, row_floors, hits);
    for (int c = 0; c < NR; c++) floors[c] = (real)column_floors[c];
    for (int r = 0; r < rows; r++) {
        vec floor = splat((real)row_floors[r]);
        uint64_t bits = 0;
        UNROLL for (int c = 0; c < NR; c += LANES) {
            vec scores = load((const real *)tile + r * NR + c);
            bits |= (at_least(scores, floor) | at_least(scores, load(floors + c))) << c;
        }
        any |= hits[r] = bits;
    }
    return any != 0;
}

static int TYPED(logsumexp)(const void *tiles, int count, int rows, void *out, int64_t stride,
                            const double *floors, uint64_t *hits) {
    /* Just over log(count): the most by which a sum can exceed its largest term. */
    const int doublings = count > 1 ? 32 - __builtin_clz((unsigned)count - 1) : 0;
    const vec headroom = splat((real)(0.6932 * doublings + 1e-4));
    uint64_t any = 0;
    for (int r = 0; r < rows; r++) {
        uint64_t bits = 0;
        vec floor = splat(floors ? (real)floors[r] : 0);
        for (int column = 0; column < NR; column += STRIP) {
            const real *terms = (const real *)tiles + r * NR + column;
            vec best[VECTORS], sums[VECTORS] = {{0}};
            UNROLL for (int v = 0; v < VECTORS; v++) best[v] = load(terms + v * LANES);
            for (int term = 1; term < count; term++) {
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    best[v] = larger(best[v], load(terms + term * MR * NR + v * LANES));
                }
            }
            if (floors) {
                vec highest = best[0];
                UNROLL for (int v = 1; v < VECTORS; v++) highest = larger(highest, best[v]);
                if (!at_least(highest + headroom, floor)) continue;
            }
            for (int term = 0; term < count; term++) {
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    sums[v] += vec_exp(load(terms + term * MR * NR + v * LANES) - best[v]);
                }
            }
            UNROLL for (int v = 0; v < VECTORS; v++) {
                vec scores = best[v] + vec_log(sums[v]);
                store((real *)out + r * stride + column + v * LANES, scores);
                bits |= at_least(scores, floor) << (column + v * LANES);
            }
        }
        if (floors) any |= hits[r] = bits;
    }
    return any != 0;
}

static double TYPED(sum_exp)(const void *scores, double shift) {
    vec sum = {0};
    for (int c = 0; c < NR; c += LANES) sum += vec_exp(load((const real *)scores + c) - (real)shift);
    return total(sum);
}

INLINE vec TYPED(logistic)(vec x) {
    vec small = vec_exp(-larger(x, -x));
    return choose((vec_bits)(x < 0), small, splat(1)) / (1 + small);
}

static void TYPED(sigmoid)(void *values, int64_t count, double scale, double offset) {
    real *cursor = values, last[LANES] = {0};
    for (; count >= LANES; count -= LANES, cursor += LANES) {
        store(cursor, TYPED(logistic)(load(cursor) * (real)scale + (real)offset));
    }
    memcpy(last, cursor, (size_t)count * REAL_BYTES);
    store(last, TYPED(logistic)(load(last) * (real)scale + (real)offset));
    memcpy(cursor, last, (size_t)count * REAL_BYTES);
}

static void TYPED(bins)(const void *tile, int rows, double centre, double scale,
                        const int32_t *row_labels, const int32_t *restrict column_labels,
                        int32_t *restrict out) {
    enum { HALF = HISTOGRAM_BINS / 2, ONE = 0x3f800000 };
    for (int r = 0; r < rows; r++) {
        const real *scores = (const real *)tile + r * NR;
        const int32_t label = row_labels[r];
        for (int c = 0; c < NR; c++) {
            float x = (float)((scores[c] - (real)centre) * (real)scale), size = fabsf(x) + 1;
            uint32_t bits;
            memcpy(&bits, &size, sizeof bits);
            /* The bits of a positive float grow with it, linearly within each octave. */
            uint32_t steps = (bits - ONE) >> (23 - OCTAVE_BITS);
            int32_t offset = (int32_t)(steps < HALF ? steps : HALF - 1);
            out[r * NR + c] = HALF + (x < 0 ? ~offset : offset) +
                              (label == column_labels[c] ? HISTOGRAM_BINS : 0);
        }
    }
}
