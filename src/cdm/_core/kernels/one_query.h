/* Entries against a single query, read where they lie. A span is a vector, or a row of a block of
 * sketches if that is shorter. */

#define SPAN (VECTOR_BYTES < SKETCH_BLOCK ? VECTOR_BYTES : SKETCH_BLOCK)
#define SKETCH_STEP (VECTOR_BYTES / SPAN * SKETCH_BLOCK)
#define ROWS_AHEAD 8

typedef uint16_t span_u16 __attribute__((vector_size(SPAN)));
typedef uint32_t span_u32 __attribute__((vector_size(SPAN)));
typedef int32_t span_i32 __attribute__((vector_size(SPAN)));
typedef float span_f32 __attribute__((vector_size(SPAN)));

INLINE span_u16 load_span(const void *source) {
    span_u16 value;
    memcpy(&value, source, sizeof value);
    return value;
}

typedef uint8_t full_u8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t full_u16 __attribute__((vector_size(VECTOR_BYTES)));

INLINE full_u16 load_full(const void *source) { return (full_u16)load_words(source); }

/* To each sum, the products of two signed 16-bit numbers. */
INLINE ints add_pair_products(ints sums, full_u16 a, full_u16 b) {
#if defined(__AVX512VNNI__)
    return (ints)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif defined(__AVX512F__)
    return (ints)_mm512_add_epi32((__m512i)sums, _mm512_madd_epi16((__m512i)a, (__m512i)b));
#elif defined(__AVX2__)
    return (ints)_mm256_add_epi32((__m256i)sums, _mm256_madd_epi16((__m256i)a, (__m256i)b));
#elif defined(__SSE2__)
    return (ints)_mm_add_epi32((__m128i)sums, _mm_madd_epi16((__m128i)a, (__m128i)b));
#else
    ints low = ((ints)((span_u32)a << 16) >> 16) * ((ints)((span_u32)b << 16) >> 16);
    return (ints)((span_u32)sums + (span_u32)(low + ((ints)a >> 16) * ((ints)b >> 16)));
#endif
}

INLINE void store_four_totals(uint32_t *out, const ints *sums) {
    span_u32 spans[4];
    UNROLL for (int i = 0; i < 4; i++) {
#if defined(__AVX512F__)
        spans[i] = (span_u32)_mm512_castsi512_si256((__m512i)sums[i]) +
                   (span_u32)_mm512_extracti64x4_epi64((__m512i)sums[i], 1);
#else
        spans[i] = (span_u32)sums[i];
#endif
    }
#if defined(__AVX2__)
    __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32((__m256i)spans[0], (__m256i)spans[1]),
                                       _mm256_hadd_epi32((__m256i)spans[2], (__m256i)spans[3]));
    _mm_storeu_si128((__m128i *)out, _mm_add_epi32(_mm256_castsi256_si128(halves),
                                                   _mm256_extracti128_si256(halves, 1)));
#else
    UNROLL for (int i = 0; i < 4; i++) {
        out[i] = spans[i][0] + spans[i][1] + spans[i][2] + spans[i][3];
    }
#endif
}

INLINE void add_code_products(ints *sums, const uint8_t *const *rows, int64_t at, full_u16 even,
                              full_u16 odd) {
    UNROLL for (int i = 0; i < 4; i++) {
        full_u16 codes = load_full(rows[i] + at);
        sums[i] = add_pair_products(add_pair_products(sums[i], codes & 255, even), codes >> 8, odd);
    }
}

INLINE void prefetch_bytes(const void *start, int64_t count) {
    for (int64_t at = 0; at < count; at += 64) __builtin_prefetch((const char *)start + at);
}

INLINE void prefetch_row(const uint8_t *row, int64_t width) {
    prefetch_bytes(row, width);
    __builtin_prefetch(row + width - 1);
}

/* Of rows that are shorter than a vector. */
INLINE void short_code_products(const int16_t *evens, const int16_t *odds, const uint8_t *codes,
                                int64_t width, const int64_t *picks, int64_t count, uint32_t *out) {
#if defined(__AVX512F__)
    const __mmask32 within = (1u << width / 2) - 1;
    const full_u16 even = (full_u16)_mm512_maskz_loadu_epi16(within, evens);
    const full_u16 odd = (full_u16)_mm512_maskz_loadu_epi16(within, odds);
    for (int64_t j = 0; j < count; j += 4) {
        ints sums[4];
        UNROLL for (int i = 0; i < 4; i++) {
            const int64_t own = j + i < count ? j + i : count - 1;
            const uint8_t *row = codes + (picks ? picks[own] : own) * width;
            const full_u16 both = (full_u16)_mm512_maskz_loadu_epi16(within, row);
            sums[i] = add_pair_products((ints){0}, both & 255, even);
            sums[i] = add_pair_products(sums[i], both >> 8, odd);
        }
        store_four_totals(out + j, sums);
    }
#else
    for (int64_t j = 0; j < count; j++) {
        const uint8_t *row = codes + (picks ? picks[j] : j) * width;
        out[j] = 0;
        for (int64_t k = 0; k < width; k += 2) {
            out[j] += (uint32_t)(evens[k / 2] * row[k] + odds[k / 2] * row[k + 1]);
        }
    }
#endif
}

static void code_products(const int16_t *query, const uint8_t *codes, int64_t width,
                          const int64_t *picks, int64_t count, uint32_t *out) {
    const int16_t *evens = query, *odds = query + width / 2;
    if (width < VECTOR_BYTES) {
        short_code_products(evens, odds, codes, width, picks, count, out);
        return;
    }

    /* The last vector ends with the row, and so overlaps the one before it. */
    const int64_t last = width - VECTOR_BYTES, overlap = -width & (VECTOR_BYTES - 1);
    full_u16 last_even = load_full(evens + last / 2), last_odd = load_full(odds + last / 2);
    for (int lane = 0; lane < overlap / 2; lane++) last_even[lane] = last_odd[lane] = 0;

    for (int64_t j = 0; picks && j < ROWS_AHEAD && j < count; j++) {
        prefetch_row(codes + picks[j] * width, width);
    }
    for (int64_t j = 0; j < count; j += 4) {
        const uint8_t *rows[4];
        ints sums[4] = {{0}};
        UNROLL for (int i = 0; i < 4; i++) {
            const int64_t own = j + i < count ? j + i : count - 1, later = j + i + ROWS_AHEAD;
            rows[i] = codes + (picks ? picks[own] : own) * width;
            if (picks && later < count) prefetch_row(codes + picks[later] * width, width);
        }
        for (int64_t at = 0; at < last; at += VECTOR_BYTES) {
            /* Four rows read side by side defeat the hardware's prefetcher. */
            UNROLL for (int line = 0; !picks && line < 4 * VECTOR_BYTES; line += 64) {
                __builtin_prefetch(rows[0] + ROWS_AHEAD * width + 4 * at + line);
            }
            add_code_products(sums, rows, at, load_full(evens + at / 2), load_full(odds + at / 2));
        }
        add_code_products(sums, rows, last, last_even, last_odd);
        store_four_totals(out + j, sums);
    }
}

/* For each byte, which is below 16, that element of its row's table. A vector may hold two rows. */
INLINE full_u8 looked_up(const uint8_t *tables, int high, full_u16 places) {
#if defined(__AVX512F__)
    const __m512i four = _mm512_loadu_si512(tables);
    const __m512i own = high ? _mm512_shuffle_i64x2(four, four, 0xf5)
                             : _mm512_shuffle_i64x2(four, four, 0xa0);
    return (full_u8)_mm512_shuffle_epi8(own, (__m512i)places);
#elif defined(__AVX2__)
    __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)tables + high));
    return (full_u8)_mm256_shuffle_epi8(twice, (__m256i)places);
#elif defined(__aarch64__)
    return (full_u8)vqtbl1q_u8(vld1q_u8(tables + 16 * high), (uint8x16_t)places);
#else
    uint8_t bytes[SPAN];
    memcpy(bytes, &places, SPAN);
    UNROLL for (int lane = 0; lane < SPAN; lane++) bytes[lane] = tables[16 * high + bytes[lane]];
    return (full_u8)load_full(bytes);
#endif
}

INLINE span_u16 rows_added(full_u16 sums) {
#if defined(__AVX512F__)
    return (span_u16)_mm512_castsi512_si256((__m512i)sums) +
           (span_u16)_mm512_extracti64x4_epi64((__m512i)sums, 1);
#else
    return sums;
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
    const uint8_t *tables = job->tables;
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
            full_u16 pairs = {0}, odd = {0};
            for (int64_t at = 0; at < size; at += 4 * SKETCH_BLOCK) {
                full_u8 sums = {0};
                if (!part) prefetch_bytes(ahead + at, 4 * SKETCH_BLOCK);
                UNROLL for (int byte = 0; byte < 4 * SKETCH_BLOCK; byte += SKETCH_STEP) {
                    const full_u16 bits = load_full(signs + at + byte + part);
                    sums += looked_up(tables + at + byte, 0, bits & 0x0f0f);
                    sums += looked_up(tables + at + byte, 1, bits >> 4 & 0x0f0f);
                }
                pairs += (full_u16)sums;
                odd += (full_u16)sums >> 8;
            }
            const span_u32 halves[2] = {(span_u32)rows_added(pairs - (odd << 8)),
                                        (span_u32)rows_added(odd)};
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
