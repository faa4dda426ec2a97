/* The logistic loss of a run of scores, and its slopes, in one pass. */

/* Returns softplus(x) and sets `slope` to its derivative. */
INLINE vec TYPED(softplus)(vec x, vec *slope) {
    /* The floor is below rounding error, and keeps subnormals out of the products that follow. */
    vec small = vec_exp(larger(-larger(x, -x), splat(-40)));
    *slope = choose((vec_bits)(x < 0), small, splat(1)) / (1 + small);
    return larger(x, splat(0)) + vec_log(1 + small);
}

static double TYPED(pair_loss)(void *products, int64_t count, double row_bias,
                               const void *column_biases, double signed_weight, double *row_slope,
                               void *column_slopes) {
    const real sign = signed_weight < 0 ? -1 : 1, weight = (real)signed_weight;
    const real *biases = column_biases;
    real *scores = products, *columns = column_slopes;
    vec losses = {0}, slopes = {0}, slope;
    int64_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        vec score = load(scores + done) + load(biases + done) + (real)row_bias;
        losses += TYPED(softplus)(sign * score, &slope);
        slope *= weight;
        slopes += slope;
        store(scores + done, slope);
        store(columns + done, load(columns + done) + slope);
    }
    double loss = total(losses);
    *row_slope += total(slopes);

    vec last = {0};
    for (int lane = 0; lane < count - done; lane++) {
        last[lane] = scores[done + lane] + biases[done + lane] + (real)row_bias;
    }
    losses = TYPED(softplus)(sign * last, &slope);
    for (int lane = 0; lane < count - done; lane++) {
        loss += losses[lane];
        scores[done + lane] = weight * slope[lane];
        columns[done + lane] += scores[done + lane];
        *row_slope += scores[done + lane];
    }
    return loss * fabs(signed_weight);
}
