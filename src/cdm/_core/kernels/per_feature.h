/* One query against a panel under a per-feature distance, in double.
 *
 * Each score is summed in order of feature in a lane of its own, so identical entries tie.
 */

enum { FEATURE_LANES = VECTOR_BYTES / 8, FEATURE_VECTORS = 2 * VECTORS };

INLINE vec_f64 magnitude(vec_f64 value) { return (vec_f64)((vec_bits_f64)value & INT64_MAX); }

INLINE vec_f64 square_root(vec_f64 value) {
#if defined(__AVX512F__)
    return _mm512_sqrt_pd(value);
#elif defined(__AVX2__)
    return _mm256_sqrt_pd(value);
#elif defined(__SSE2__)
    return _mm_sqrt_pd(value);
#else
    UNROLL for (int lane = 0; lane < FEATURE_LANES; lane++) value[lane] = sqrt(value[lane]);
    return value;
#endif
}

INLINE void feature_strip(const cdm_features *job, int column, int product, int squared) {
    vec_f64 sums[FEATURE_VECTORS] = {{0}};
    for (int64_t feature = 0; feature < job->n_listed; feature++) {
        const double *terms = job->terms + job->lines[feature] * NR + column;
        UNROLL for (int v = 0; v < FEATURE_VECTORS; v++) {
            sums[v] += load_f64(terms + v * FEATURE_LANES);
        }
    }
    const double *query = job->query, *entries = job->entries + column;
    for (int64_t feature = 0; feature < job->n_computed; feature++) {
        vec_f64 parts[FEATURE_VECTORS] = {{0}};
        for (int64_t k = 0; k < job->width; k++, query++, entries += NR) {
            vec_f64 own = splat_f64(*query);
            UNROLL for (int v = 0; v < FEATURE_VECTORS; v++) {
                vec_f64 other = load_f64(entries + v * FEATURE_LANES);
                parts[v] += product ? own * other : magnitude(own - other);
            }
        }
        UNROLL for (int v = 0; v < FEATURE_VECTORS; v++) {
            sums[v] += squared ? parts[v] * parts[v] : parts[v];
        }
    }
    UNROLL for (int v = 0; v < FEATURE_VECTORS; v++) {
        vec_f64 norm = squared ? square_root(sums[v]) : sums[v];
        store_f64(job->out + column + v * FEATURE_LANES, 0.0 - norm);
    }
}

static void features(const cdm_features *job) {
    for (int column = 0; column < NR; column += FEATURE_VECTORS * FEATURE_LANES) {
        if (job->product && job->squared) feature_strip(job, column, 1, 1);
        else if (job->product) feature_strip(job, column, 1, 0);
        else if (job->squared) feature_strip(job, column, 0, 1);
        else feature_strip(job, column, 0, 0);
    }
}
