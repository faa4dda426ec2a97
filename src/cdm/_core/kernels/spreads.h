/* The Normal-Gamma tile: for each pair, the sum over features of
 *
 *     (shape + half_size) * log(base + scatter + gap_weight * (x - y)^2
 *                               + mean_weight * (x + size_ratio * y)^2)
 *
 * Every term under the log is positive, so nothing cancels.
 *
 * queries  rows x 2 x depth: x, then scatter
 * panel    NR each of half_size, gap_weight and size_ratio; then for each feature NR each of y,
 *          base and mean_weight
 * sums     rows x NR, always double
 */

static void TYPED(spreads)(const void *queries, int rows, int64_t depth, const void *shapes,
                           const void *panel, void *sums) {
    const real *sizes = panel;
    /* Runs of features are summed in `real`. A short run keeps its rounding error small. */
    enum { RUN = 32 };
    real run[MR * NR] = {0};
    memset(sums, 0, (size_t)rows * NR * sizeof(double));
    for (int64_t k = 0; k < depth; k++) {
        const real *feature = sizes + 3 * NR * (k + 1);
        const vec shape = splat(((const real *)shapes)[k]);
        for (int r = 0; r < rows; r++) {
            const real *query = (const real *)queries + 2 * r * depth + k;
            const vec x = splat(query[0]), scatter = splat(query[depth]);
            real *sum = run + r * NR;
            for (int c = 0; c < NR; c += LANES) {
                vec y = load(feature + c);
                vec gap = x - y, mean = x + load(sizes + 2 * NR + c) * y;
                vec rate = load(feature + NR + c) + scatter + load(sizes + NR + c) * gap * gap +
                           load(feature + 2 * NR + c) * mean * mean;
                store(sum + c, load(sum + c) + (shape + load(sizes + c)) * vec_log(rate));
            }
        }
        if (k % RUN == RUN - 1 || k == depth - 1) {
            for (int i = 0; i < rows * NR; i++) {
                ((double *)sums)[i] += run[i];
                run[i] = 0;
            }
        }
    }
}
