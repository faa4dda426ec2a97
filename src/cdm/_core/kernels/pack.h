/* Packing: rows become strips of STRIP columns, each stored one depth step after another. */

#define PICKS_AHEAD 12
#define quad TYPED(quad)
typedef real quad __attribute__((vector_size(4 * REAL_BYTES)));

INLINE void TYPED(transpose)(const real *entries, int count, int64_t depth,
                             const real *const *weights, const int64_t *picks, real *panel,
                             int weighted, int picked) {
    /* For very few rows, zeros are a quicker padding than copies of the last. */
    const int filled = count <= NR / 4 ? count : NR;
    if (filled < NR) memset(panel, 0, NR * depth * REAL_BYTES);
    for (int column = 0; column < filled; column += 4) {
        const real *rows[4], *factors[4];
        UNROLL for (int i = 0; i < 4; i++) {
            int source = column + i < count ? column + i : count - 1;
            rows[i] = entries + (picked ? picks[source] : source) * depth;
            factors[i] = weighted ? weights[source] : NULL;
        }
        real *target = panel + column / STRIP * STRIP * depth + column % STRIP;
        /* Four rows read side by side defeat the hardware's prefetcher. */
        uintptr_t ahead = (uintptr_t)rows[0] + 4096 + 4 * (uintptr_t)depth * REAL_BYTES;
        for (int i = 0; picked && i < 4; i++) {
            const char *later = (const char *)(entries + picks[column + PICKS_AHEAD + i] * depth);
            for (int64_t at = 0; at < depth * REAL_BYTES + 56; at += 64) {
                __builtin_prefetch(later + at, 0, 2);
            }
        }
        int64_t k = 0;
        for (; k + 4 <= depth; k += 4) {
            quad in[4], factor;
            UNROLL for (int line = 0; !picked && line < REAL_BYTES / 4; line++, ahead += 64) {
                __builtin_prefetch((const void *)ahead);
            }
            UNROLL for (int i = 0; i < 4; i++) {
                memcpy(&in[i], rows[i] + k, sizeof(quad));
                if (weighted) {
                    memcpy(&factor, factors[i] + k, sizeof(quad));
                    in[i] *= factor;
                }
            }
            quad low01 = SHUFFLE4(in[0], in[1], 0, 4, 1, 5);
            quad high01 = SHUFFLE4(in[0], in[1], 2, 6, 3, 7);
            quad low23 = SHUFFLE4(in[2], in[3], 0, 4, 1, 5);
            quad high23 = SHUFFLE4(in[2], in[3], 2, 6, 3, 7);
            quad out[4] = {SHUFFLE4(low01, low23, 0, 1, 4, 5), SHUFFLE4(low01, low23, 2, 3, 6, 7),
                           SHUFFLE4(high01, high23, 0, 1, 4, 5),
                           SHUFFLE4(high01, high23, 2, 3, 6, 7)};
            UNROLL for (int i = 0; i < 4; i++) {
                memcpy(target + (k + i) * STRIP, &out[i], sizeof(quad));
            }
        }
        for (; k < depth; k++) {
            UNROLL for (int i = 0; i < 4; i++) {
                if (weighted) target[k * STRIP + i] = rows[i][k] * factors[i][k];
                else memcpy(target + k * STRIP + i, rows[i] + k, REAL_BYTES);
            }
        }
    }
}

static void TYPED(pack)(const void *entries, int count, int64_t depth, const void *const *weights,
                        const int64_t *picks, void *panel) {
    const real *const *factors = (const real *const *)weights;
    if (picks && weights) TYPED(transpose)(entries, count, depth, factors, picks, panel, 1, 1);
    else if (picks) TYPED(transpose)(entries, count, depth, NULL, picks, panel, 0, 1);
    else if (weights) TYPED(transpose)(entries, count, depth, factors, NULL, panel, 1, 0);
    else TYPED(transpose)(entries, count, depth, NULL, NULL, panel, 0, 0);
}
