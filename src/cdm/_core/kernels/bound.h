/* The integer tile behind the 8-bit screen. A word is four codes of one row. */

#define WORDS_PER_VECTOR (VECTOR_BYTES / 4)
#define WORDS_PER_STRIP (VECTORS * WORDS_PER_VECTOR)

typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));

INLINE ints load_words(const uint8_t *source) {
    ints words;
    memcpy(&words, source, sizeof words);
    return words;
}

INLINE ints splat_word(const int8_t *source) {
    int32_t word;
    memcpy(&word, source, sizeof word);
    return word + (ints){0};
}

/* add_products: to each lane, the products of STEP words of unsigned entry codes and signed query
 * codes. Without VNNI four products meet in 16 bits, so the query's codes stay below 32. */
#if defined(__AVX512VNNI__)
#define STEP 1
#define QUERY_LIMIT 127
#define BOUND_COST 0.25

INLINE ints add_products(ints sums, const ints *entries, const ints *query) {
    /* With the intrinsic, GCC copies every sum to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(entries[0]), "v"(query[0]));
    return sums;
}
#elif defined(__AVX2__)
#define STEP 2
#define QUERY_LIMIT 31
#define BOUND_COST 0.45

#if defined(__AVX512F__)
#define WIDE(name) _mm512_##name
typedef __m512i native;
#else
#define WIDE(name) _mm256_##name
typedef __m256i native;
#endif

INLINE ints add_products(ints sums, const ints *entries, const ints *query) {
    shorts pairs = (shorts)WIDE(maddubs_epi16)((native)entries[0], (native)query[0]) +
                   (shorts)WIDE(maddubs_epi16)((native)entries[1], (native)query[1]);
    sums += (ints)WIDE(madd_epi16)((native)pairs, WIDE(set1_epi16)(1));
    /* Pin the sum, or GCC computes every product first and spills them. */
    __asm__("" : "+v"(sums));
    return sums;
}
#else
#define STEP 2
#define QUERY_LIMIT 31
#define BOUND_COST 1.0

typedef uint32_t unsigned_ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(VECTOR_BYTES)));

INLINE ints add_products(ints sums, const ints *entries, const ints *query) {
    shorts pairs = {0};
    UNROLL for (int i = 0; i < STEP; i++) {
        unsigned_shorts codes = (unsigned_shorts)entries[i];
        pairs += (shorts)(codes & 255) * ((shorts)((unsigned_shorts)query[i] << 8) >> 8);
        pairs += (shorts)(codes >> 8) * ((shorts)query[i] >> 8);
    }
    return sums + ((ints)((unsigned_ints)pairs << 16) >> 16) + ((ints)pairs >> 16);
}
#endif

INLINE int bound_strip(const cdm_bound *job, int first, int height, int column,
                       const double *floors, uint64_t *hits, int per_score) {
    const int64_t words = job->words;
    const uint8_t *entries = (const uint8_t *)job->panel + 4 * column * words;
    const int8_t *queries = job->queries + 4 * first * words;
    ints sums[MR][VECTORS];

    UNROLL for (int r = 0; r < height; r++) {
        UNROLL for (int v = 0; v < VECTORS; v++) sums[r][v] = job->starts[first + r] + (ints){0};
    }
    for (int64_t k = 0; k < words; k += STEP) {
        UNROLL for (int r = 0; r < height; r++) {
            ints query[STEP], codes[STEP];
            UNROLL for (int i = 0; i < STEP; i++) {
                query[i] = splat_word(queries + 4 * (r * words + k + i));
            }
            UNROLL for (int v = 0; v < VECTORS; v++) {
                UNROLL for (int i = 0; i < STEP; i++) {
                    codes[i] = load_words(entries + ((k + i) * VECTORS + v) * VECTOR_BYTES);
                }
                sums[r][v] = add_products(sums[r][v], codes, query);
            }
        }
    }

    int any = 0;
    UNROLL for (int r = 0; r < height; r++) {
        const int row = first + r;
        vec_f32 bounds[VECTORS], best;
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const int at = column + v * WORDS_PER_VECTOR;
            vec_f32 product = __builtin_convertvector(sums[r][v], vec_f32);
            bounds[v] = product * load_f32(job->column_steps + at) * job->row_steps[row] +
                        load_f32(job->column_biases + at);
            if (per_score) bounds[v] += load_f32(job->row_biases + row * NR + at);
            best = v ? larger_f32(best, bounds[v]) : bounds[v];
        }
        vec_f32 floor = splat_f32((float)(floors[row] - (per_score ? 0 : job->row_biases[row])));
        if (__builtin_expect(!at_least_f32(best, floor), 1)) continue;
        UNROLL for (int v = 0; v < VECTORS; v++) {
            hits[row] |= at_least_f32(bounds[v], floor) << (column + v * WORDS_PER_VECTOR);
        }
        any = 1;
    }
    return any;
}

INLINE int bound_strips(const cdm_bound *job, const double *floors, uint64_t *hits, int per_score) {
    int any = 0;
    for (int column = 0; column < NR; column += WORDS_PER_STRIP) {
        if (job->rows == MR) {
            any |= bound_strip(job, 0, MR, column, floors, hits, per_score);
            continue;
        }
        for (int r = 0; r < job->rows; r++) {
            any |= bound_strip(job, r, 1, column, floors, hits, per_score);
        }
    }
    return any;
}

static int bound_above(const cdm_bound *job, const double *floors, uint64_t *hits) {
    if (job->per_score) return bound_strips(job, floors, hits, 1);
    return bound_strips(job, floors, hits, 0);
}
