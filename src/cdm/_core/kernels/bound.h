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
 * query codes. Without VNNI or sdot a lane is two 16-bit sums, which wrap until their run ends.
 * widened: those two sums, each times its factor, as one of 32 bits.
 * With intrinsics in place of the assembly, GCC copies every sum to another register and back. */
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define SHORT_SUMS 0
#define BOUND_COST 0.25

INLINE ints add_products(ints sums, ints entries, ints query) {
#if defined(__AVX512VNNI__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(entries), "v"(query));
#else
    /* Without the prefix, the assembler would choose the encoding of AVX-512. */
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(entries), "x"(query));
#endif
    return sums;
}

INLINE ints widened(ints sums, ints factors) { return sums; }
#elif defined(__ARM_FEATURE_DOTPROD)
#define SHORT_SUMS 0
#define BOUND_COST 0.3
/* sdot takes signed codes on both sides, so a sum need not start by undoing their offset. */
#define SIGNED_ENTRIES 1

INLINE ints add_products(ints sums, ints entries, ints query) {
    int8x16_t codes = veorq_s8((int8x16_t)entries, vdupq_n_s8(-128));
    return (ints)vdotq_s32((int32x4_t)sums, codes, (int8x16_t)query);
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

#ifndef SIGNED_ENTRIES
#define SIGNED_ENTRIES 0
#endif

enum tests { ROW_FLOORS, BY_GROUP, BOTH_FLOORS };

/* A query's bias against the group of each of a vector of columns. */
INLINE vec_f32 group_biases(const cdm_bound *job, int64_t query, int column) {
    const float *biases = job->row_biases + query * job->n_groups;
    ints groups = load_words((const uint8_t *)(job->column_groups + column));
#if defined(__AVX512F__)
    if (job->n_groups <= 32) {
        return _mm512_permutex2var_ps(load_f32(biases), (__m512i)groups, load_f32(biases + 16));
    }
    return _mm512_i32gather_ps((__m512i)groups, biases, 4);
#elif defined(__AVX2__)
    if (job->n_groups <= 8) return _mm256_permutevar8x32_ps(load_f32(biases), (__m256i)groups);
    return _mm256_i32gather_ps(biases, (__m256i)groups, 4);
#else
    return (vec_f32){biases[groups[0]], biases[groups[1]], biases[groups[2]], biases[groups[3]]};
#endif
}

/* What each row of a tile needs, looked up once for all its strips. */
typedef struct {
    const int8_t *codes[MR];
    int64_t first_run[MR];
    int32_t slacks[MR];
    float steps[MR], errors[MR], biases[MR], floors[MR];
} tile_rows;

/* The first run sets every sum, which GCC cannot see. Zeroing them first is slower. */
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

INLINE int bound_strip(const cdm_bound *job, int height, int column, const tile_rows *rows,
                       uint64_t *hits, enum tests test, int one_run) {
    const int64_t words = job->words, run_words = SHORT_SUMS ? RUN_WORDS : words;
    const int64_t runs = SHORT_SUMS && !one_run ? (words + RUN_WORDS - 1) / RUN_WORDS : 1;
    const int32_t *starts = SIGNED_ENTRIES ? job->slacks : job->starts;
    const uint8_t *entries = (const uint8_t *)job->panel + 4 * column * job->panel_words;
    ints sums[MR][VECTORS];

    int64_t run = 0;
    do {
        const int64_t stop = run == runs - 1 ? words : (run + 1) * run_words;
        ints partial[MR][VECTORS];
        UNROLL for (int r = 0; r < height; r++) {
            ints start = splat_word(starts + rows->first_run[r] + run);
            UNROLL for (int v = 0; v < VECTORS; v++) partial[r][v] = start;
        }
        _Pragma("GCC unroll 4") for (int64_t k = run * run_words; k < stop; k++) {
            ints codes[VECTORS];
            UNROLL for (int v = 0; v < VECTORS; v++) {
                codes[v] = load_words(entries + (k * VECTORS + v) * VECTOR_BYTES);
            }
            UNROLL for (int r = 0; r < height; r++) {
                ints query = splat_word(rows->codes[r] + 4 * k);
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    partial[r][v] = add_products(partial[r][v], codes[v], query);
                }
            }
        }
        UNROLL for (int r = 0; r < height; r++) {
            ints slack = SHORT_SUMS ? splat_word(rows->slacks + r) : (ints){0};
            ints factors = splat_word(job->factors + rows->first_run[r] + run);
            UNROLL for (int v = 0; v < VECTORS; v++) {
                sums[r][v] = (run ? sums[r][v] : slack) + widened(partial[r][v], factors);
            }
        }
    } while (++run < runs);

    int any = 0;
    UNROLL for (int r = 0; r < height; r++) {
        vec_f32 bounds[VECTORS], lead[VECTORS], best, floor = splat_f32(rows->floors[r]);
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const int at = column + v * WORDS_PER_VECTOR;
            vec_f32 product = __builtin_convertvector(sums[r][v], vec_f32);
            product = product * load_f32(job->column_steps + at) +
                      rows->errors[r] * load_f32(job->column_lengths + at);
            bounds[v] = product * rows->steps[r] + load_f32(job->column_biases + at);
            if (test == BY_GROUP) bounds[v] += group_biases(job, job->row_of[r], at);
            best = v ? larger_f32(best, bounds[v]) : bounds[v];
            if (test == BOTH_FLOORS) lead[v] = bounds[v] - load_f32(job->column_floors + at);
        }
        uint64_t reached = at_least_f32(best, floor);
        const vec_f32 needed = splat_f32(-rows->biases[r]);
        if (test == BOTH_FLOORS) {
            UNROLL for (int v = 0; v < VECTORS; v++) best = v ? larger_f32(best, lead[v]) : lead[v];
            reached |= at_least_f32(best, needed);
        }
        if (__builtin_expect(!reached, 1)) continue;
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const int at = column + v * WORDS_PER_VECTOR;
            hits[r] |= at_least_f32(bounds[v], floor) << at;
            if (test == BOTH_FLOORS) hits[r] |= at_least_f32(lead[v], needed) << at;
            store_f32(job->out + r * NR + at, bounds[v]);
        }
        any = 1;
    }
    return any;
}

INLINE int bound_strips(const cdm_bound *job, const double *floors, uint64_t *hits,
                        enum tests test) {
    const int64_t runs = SHORT_SUMS ? (job->words + RUN_WORDS - 1) / RUN_WORDS : 1;
    tile_rows rows;
    UNROLL for (int r = 0; r < MR; r++) {
        const int64_t query = job->row_of[r];
        rows.codes[r] = job->queries + 4 * query * job->words;
        rows.first_run[r] = query * runs;
        rows.slacks[r] = job->slacks[query];
        rows.steps[r] = job->row_steps[query];
        rows.errors[r] = job->row_errors[query];
        rows.biases[r] = test == BY_GROUP ? 0 : job->row_biases[query];
        rows.floors[r] = r < job->rows ? (float)(floors[r] - rows.biases[r]) : INFINITY;
    }
    /* The sums of a single run can stay in registers. */
    const int one_run = SHORT_SUMS && job->words <= RUN_WORDS;
    int any = 0;
    for (int column = 0; column < NR; column += WORDS_PER_STRIP) {
        if (job->rows > 3 && one_run) any |= bound_strip(job, MR, column, &rows, hits, test, 1);
        else if (job->rows > 3) any |= bound_strip(job, MR, column, &rows, hits, test, 0);
        else if (job->rows > 1) any |= bound_strip(job, 3, column, &rows, hits, test, 0);
        else any |= bound_strip(job, 1, column, &rows, hits, test, 0);
    }
    return any;
}

static int bound_above(const cdm_bound *job, const double *floors, uint64_t *hits) {
    if (job->n_groups > 1) return bound_strips(job, floors, hits, BY_GROUP);
    if (job->column_floors) return bound_strips(job, floors, hits, BOTH_FLOORS);
    return bound_strips(job, floors, hits, ROW_FLOORS);
}
