/* Entries against a single query, read where they lie. Both kernels wait for memory more than for
 * arithmetic, so their vectors are no wider than a block of sketches. */

#define SPAN (VECTOR_BYTES < SKETCH_BLOCK ? VECTOR_BYTES : SKETCH_BLOCK)
#define SPAN_WORDS (SPAN / 4)
#define ROWS_AHEAD 8

typedef uint8_t span_u8 __attribute__((vector_size(SPAN)));
typedef uint16_t span_u16 __attribute__((vector_size(SPAN)));
typedef uint32_t span_u32 __attribute__((vector_size(SPAN)));
typedef int32_t span_i32 __attribute__((vector_size(SPAN)));
typedef float span_f32 __attribute__((vector_size(SPAN)));

INLINE span_u16 load_span(const void *source) {
    span_u16 value;
    memcpy(&value, source, sizeof value);
    return value;
}

/* The products of signed 16-bit numbers, added in pairs. */
INLINE span_u32 pair_products(span_u16 a, span_u16 b) {
#if defined(__AVX2__)
    return (span_u32)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return (span_u32)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    span_i32 low = ((span_i32)((span_u32)a << 16) >> 16) * ((span_i32)((span_u32)b << 16) >> 16);
    return (span_u32)(low + ((span_i32)a >> 16) * ((span_i32)b >> 16));
#endif
}

INLINE void store_four_totals(uint32_t *out, const span_u32 *sums) {
#if defined(__AVX2__)
    __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32((__m256i)sums[0], (__m256i)sums[1]),
                                       _mm256_hadd_epi32((__m256i)sums[2], (__m256i)sums[3]));
    _mm_storeu_si128((__m128i *)out, _mm_add_epi32(_mm256_castsi256_si128(halves),
                                                   _mm256_extracti128_si256(halves, 1)));
#else
    UNROLL for (int i = 0; i < 4; i++) out[i] = sums[i][0] + sums[i][1] + sums[i][2] + sums[i][3];
#endif
}

INLINE void add_code_products(span_u32 *sums, const uint8_t *const *rows, int64_t at,
                              span_u16 even, span_u16 odd) {
    UNROLL for (int i = 0; i < 4; i++) {
        span_u16 codes = load_span(rows[i] + at);
        sums[i] += pair_products(codes & 255, even) + pair_products(codes >> 8, odd);
    }
}

INLINE void prefetch_bytes(const void *start, int64_t count) {
    for (int64_t at = 0; at < count; at += 64) __builtin_prefetch((const char *)start + at);
}

INLINE void prefetch_row(const uint8_t *row, int64_t width) {
    prefetch_bytes(row, width);
    __builtin_prefetch(row + width - 1);
}

static void code_products(const int16_t *query, const uint8_t *codes, int64_t width,
                          const int64_t *picks, int64_t count, uint32_t *out) {
    const int16_t *evens = query, *odds = query + width / 2;
    for (int64_t j = 0; width < SPAN && j < count; j++) {
        const uint8_t *row = codes + (picks ? picks[j] : j) * width;
        out[j] = 0;
        for (int64_t k = 0; k < width; k += 2) {
            out[j] += (uint32_t)(evens[k / 2] * row[k] + odds[k / 2] * row[k + 1]);
        }
    }
    if (width < SPAN) return;

    /* The last vector ends with the row, and so overlaps the one before it. */
    const int64_t last = width - SPAN, overlap = -width & (SPAN - 1);
    span_u16 last_even = load_span(evens + last / 2), last_odd = load_span(odds + last / 2);
    for (int lane = 0; lane < overlap / 2; lane++) last_even[lane] = last_odd[lane] = 0;

    for (int64_t j = 0; picks && j < ROWS_AHEAD && j < count; j++) {
        prefetch_row(codes + picks[j] * width, width);
    }
    for (int64_t j = 0; j < count; j += 4) {
        const uint8_t *rows[4];
        span_u32 sums[4] = {{0}};
        UNROLL for (int i = 0; i < 4; i++) {
            const int64_t own = j + i < count ? j + i : count - 1, later = j + i + ROWS_AHEAD;
            rows[i] = codes + (picks ? picks[own] : own) * width;
            if (picks && later < count) prefetch_row(codes + picks[later] * width, width);
        }
        for (int64_t at = 0; at < last; at += SPAN) {
            /* Four rows read side by side defeat the hardware's prefetcher. */
            UNROLL for (int line = 0; !picks && line < 4 * SPAN; line += 64) {
                __builtin_prefetch(rows[0] + ROWS_AHEAD * width + 4 * at + line);
            }
            add_code_products(sums, rows, at, load_span(evens + at / 2), load_span(odds + at / 2));
        }
        add_code_products(sums, rows, last, last_even, last_odd);
        store_four_totals(out + j, sums);
    }
}

/* For each byte, which is below 16, that element of the table. */
INLINE span_u8 looked_up(const uint8_t *table, span_u16 places) {
#if defined(__AVX2__)
    __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (span_u8)_mm256_shuffle_epi8(twice, (__m256i)places);
#elif defined(__aarch64__)
    return (span_u8)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)places);
#else
    uint8_t bytes[SPAN];
    memcpy(bytes, &places, SPAN);
    UNROLL for (int lane = 0; lane < SPAN; lane++) bytes[lane] = table[bytes[lane]];
    return (span_u8)load_span(bytes);
#endif
}

INLINE uint32_t span_at_least(span_f32 values, float floor) {
#if defined(__AVX2__)
    return (uint32_t)_mm256_movemask_ps((__m256)(values >= floor));
#else
    return (uint32_t)at_least_f32(values, splat_f32(floor));
#endif
}

static int scan_sketches(const cdm_sketches *job, const cdm_visit *visits, int count,
                         cdm_candidate *found) {
    const int64_t size = job->bytes * SKETCH_BLOCK, stride = size + 8 * SKETCH_BLOCK;
    int n_found = 0;
    for (const cdm_visit *visit = visits; visit < visits + count; visit++) {
        const uint8_t *signs = job->blocks + visit->block * stride;
        const uint8_t *ahead = job->blocks + visit[VISITS_AHEAD].block * stride;
        const uint8_t *words = signs + size;
        const float cut = job->cut - visit->level;
        float bounds[SKETCH_BLOCK], hopes[SKETCH_BLOCK];
        uint32_t reached = 0;
        UNROLL for (int part = 0; part < SKETCH_BLOCK; part += SPAN) {
            /* The odd bytes are summed by themselves, and then taken back out of the pairs. */
            span_u16 pairs = {0}, odd = {0};
            for (int64_t at = 0; at < size; at += 4 * SKETCH_BLOCK) {
                span_u8 sums = {0};
                if (!part) prefetch_bytes(ahead + at, 4 * SKETCH_BLOCK);
                UNROLL for (int byte = 0; byte < 4 * SKETCH_BLOCK; byte += SKETCH_BLOCK) {
                    const span_u16 bits = load_span(signs + at + byte + part);
                    const uint8_t *tables = job->tables + at + byte;
                    sums += looked_up(tables, bits & 0x0f0f);
                    sums += looked_up(tables + 16, bits >> 4 & 0x0f0f);
                }
                pairs += (span_u16)sums;
                odd += (span_u16)sums >> 8;
            }
            const span_u32 halves[2] = {(span_u32)(pairs - (odd << 8)), (span_u32)odd};
            UNROLL for (int byte = 0; byte < 4; byte++) {
                const int slot = byte * SKETCH_BLOCK / 4 + part / 4;
                const span_u32 sums = byte < 2 ? halves[byte] & 0xffff : halves[byte - 2] >> 16;
                const span_u32 factors = (span_u32)load_span(words + 4 * slot);
                const span_f32 scales = (span_f32)(factors & 0xffff0000u);
                span_f32 bound = __builtin_convertvector((span_i32)sums, span_f32);
                bound = (bound * job->step + visit->margin) * scales +
                        ((span_f32)(factors << 16) * visit->product +
                         (span_f32)load_span(words + 4 * (SKETCH_BLOCK + slot)));
                const span_f32 hope = bound - visit->doubt * scales;
                memcpy(bounds + slot, &bound, sizeof bound);
                memcpy(hopes + slot, &hope, sizeof hope);
                reached |= span_at_least(bound, cut) << slot;
            }
        }
        prefetch_bytes(ahead + size, 8 * SKETCH_BLOCK);
        for (; reached; reached &= reached - 1) {
            const int slot = __builtin_ctz(reached);
            found[n_found++] =
                (cdm_candidate){bounds[slot] + visit->level, hopes[slot] + visit->level,
                                visit->block * SKETCH_BLOCK + slot, visit->rank};
        }
    }
    return n_found;
}
