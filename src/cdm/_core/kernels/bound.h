/* The integer tile behind the 8-bit screen. A word is four codes of one row. */

#define WORDS_PER_VECTOR (VECTOR_BYTES / 4)
#define WORDS_PER_STRIP (VECTORS * WORDS_PER_VECTOR)

typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));

INLINE ints load_words(const uint8_t *source) {
    ints words;
    memcpy(&words, source, sizeof words);
    return words;
}

INLINE ints splat_word(const void *source) {
    int32_t word;
    memcpy(&word, source, sizeof word);
    return word + (ints){0};
}

/* add_products: to each lane, the products of a word of unsigned entry codes and one of signed
 * query codes. Without VNNI a lane is two 16-bit sums, which wrap until their run ends.
 * widened: those two sums, each times its factor, as one of 32 bits.
 * With intrinsics in place of the assembly, GCC copies every sum to another register and back. */
#if defined(__AVX512VNNI__)
#define SHORT_SUMS 0
#define BOUND_COST 0.25

INLINE ints add_products(ints sums, ints entries, ints query) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(entries), "v"(query));
    return sums;
}

INLINE ints widened(ints sums, ints factors) { return sums; }
#elif defined(__AVX2__)
#define SHORT_SUMS 1
#define BOUND_COST 0.45

INLINE ints add_products(ints sums, ints entries, ints query) {
    ints products;
    __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
            : "+v"(sums), "=v"(products)
            : "v"(entries), "v"(query));
    return sums;
}

INLINE ints widened(ints sums, ints factors) {
#if defined(__AVX512F__)
    return (ints)_mm512_madd_epi16((__m512i)sums, (__m512i)factors);
#else
    return (ints)_mm256_madd_epi16((__m256i)sums, (__m256i)factors);
#endif
}
#else
#define SHORT_SUMS 1
#define BOUND_COST 1.0

typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t unsigned_ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(VECTOR_BYTES)));

INLINE ints add_products(ints sums, ints entries, ints query) {
    unsigned_shorts codes = (unsigned_shorts)entries;
    unsigned_shorts even = (unsigned_shorts)((shorts)((unsigned_shorts)query << 8) >> 8);
    unsigned_shorts odd = (unsigned_shorts)((shorts)query >> 8);
    return (ints)((unsigned_shorts)sums + (codes & 255) * even + (codes >> 8) * odd);
}

INLINE ints widened(ints sums, ints factors) {
    ints low = (ints)((unsigned_ints)sums << 16) >> 16;
    return low * (factors & 0xffff) + (sums >> 16) * (factors >> 16);
}
#endif

INLINE int bound_strip(const cdm_bound *job, int first, int height, int column,
                       const float *floors, uint64_t *hits, int per_score) {
    const int64_t words = job->words, run_words = SHORT_SUMS ? RUN_WORDS : words;
    const int64_t runs = SHORT_SUMS ? (words + RUN_WORDS - 1) / RUN_WORDS : 1;
    const uint8_t *entries = (const uint8_t *)job->panel + 4 * column * job->panel_words;
    const int8_t *queries = job->queries + 4 * first * words;
    ints sums[MR][VECTORS];

    int64_t run = 0;
    do {
        const int64_t stop = run == runs - 1 ? words : (run + 1) * run_words;
        ints partial[MR][VECTORS];
        UNROLL for (int r = 0; r < height; r++) {
            ints start = splat_word(job->starts + (first + r) * runs + run);
            UNROLL for (int v = 0; v < VECTORS; v++) partial[r][v] = start;
        }
        _Pragma("GCC unroll 2") for (int64_t k = run * run_words; k < stop; k++) {
            ints codes[VECTORS];
            UNROLL for (int v = 0; v < VECTORS; v++) {
                codes[v] = load_words(entries + (k * VECTORS + v) * VECTOR_BYTES);
            }
            UNROLL for (int r = 0; r < height; r++) {
                ints query = splat_word(queries + 4 * (r * words + k));
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    partial[r][v] = add_products(partial[r][v], codes[v], query);
                }
            }
        }
        UNROLL for (int r = 0; r < height; r++) {
            ints slack = SHORT_SUMS ? splat_word(job->slacks + first + r) : (ints){0};
            ints factors = splat_word(job->factors + (first + r) * runs + run);
            UNROLL for (int v = 0; v < VECTORS; v++) {
                sums[r][v] = (run ? sums[r][v] : slack) + widened(partial[r][v], factors);
            }
        }
    } while (++run < runs);

    int any = 0;
    UNROLL for (int r = 0; r < height; r++) {
        const int row = first + r;
        vec_f32 bounds[VECTORS], best;
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const int at = column + v * WORDS_PER_VECTOR;
            vec_f32 product = __builtin_convertvector(sums[r][v], vec_f32);
            product = product * load_f32(job->column_steps + at) +
                      job->row_errors[row] * load_f32(job->column_lengths + at);
            bounds[v] = product * job->row_steps[row] + load_f32(job->column_biases + at);
            if (per_score) bounds[v] += load_f32(job->row_biases + row * NR + at);
            best = v ? larger_f32(best, bounds[v]) : bounds[v];
        }
        vec_f32 floor = splat_f32(floors[row]);
        if (__builtin_expect(!at_least_f32(best, floor), 1)) continue;
        UNROLL for (int v = 0; v < VECTORS; v++) {
            hits[row] |= at_least_f32(bounds[v], floor) << (column + v * WORDS_PER_VECTOR);
        }
        any = 1;
    }
    return any;
}

INLINE int bound_strips(const cdm_bound *job, const double *floors, uint64_t *hits, int per_score) {
    float needed[MR];
    for (int r = 0; r < job->rows; r++) {
        needed[r] = (float)(floors[r] - (per_score ? 0 : job->row_biases[r]));
    }
    int any = 0;
    for (int column = 0; column < NR; column += WORDS_PER_STRIP) {
        if (job->rows == MR) {
            any |= bound_strip(job, 0, MR, column, needed, hits, per_score);
            continue;
        }
        for (int r = 0; r < job->rows; r++) {
            any |= bound_strip(job, r, 1, column, needed, hits, per_score);
        }
    }
    return any;
}

static int bound_above(const cdm_bound *job, const double *floors, uint64_t *hits) {
    if (job->per_score) return bound_strips(job, floors, hits, 1);
    return bound_strips(job, floors, hits, 0);
}
