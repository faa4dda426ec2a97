/* Vectors of `real`, with intrinsics only for what the vector extensions cannot say. */

#define vec TYPED(vec)
#define vec_bits TYPED(vec_bits)
#define load TYPED(load)
#define store TYPED(store)
#define splat TYPED(splat)
#define choose TYPED(choose)
#define larger TYPED(larger)
#define at_least TYPED(at_least)
#define total TYPED(total)

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BYTES)));

INLINE vec load(const real *source) {
    vec value;
    memcpy(&value, source, sizeof value);
    return value;
}

INLINE void store(real *target, vec value) { memcpy(target, &value, sizeof value); }

/* Subtracting zero, unlike adding it, changes no value, so it compiles to a bare broadcast. */
INLINE vec splat(real value) { return value - (vec){0}; }

INLINE vec choose(vec_bits condition, vec yes, vec no) {
    return (vec)((condition & (vec_bits)yes) | (~condition & (vec_bits)no));
}

INLINE vec larger(vec a, vec b) {
#if defined(__AVX512F__)
    return INTRINSIC(_mm512_max)(a, b);
#elif defined(__AVX2__)
    return INTRINSIC(_mm256_max)(a, b);
#elif defined(__SSE2__)
    return INTRINSIC(_mm_max)(a, b);
#elif defined(__aarch64__)
    return TYPED(vmaxq)(a, b);
#else
    return choose((vec_bits)(a > b), a, b);
#endif
}

/* One bit for each lane in which a >= b. */
INLINE uint64_t at_least(vec a, vec b) {
#if defined(__AVX512F__)
    return JOIN(INTRINSIC(_mm512_cmp), mask)(a, b, _CMP_GE_OQ);
#elif defined(__AVX2__)
    return (uint64_t)INTRINSIC(_mm256_movemask)((vec)(a >= b));
#elif defined(__SSE2__)
    return (uint64_t)INTRINSIC(_mm_movemask)((vec)(a >= b));
#else
    vec_bits reached = (vec_bits)(a >= b);
    uint64_t bits = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) bits |= reached[lane] & (1u << lane);
    return bits;
#endif
}

INLINE real total(vec value) {
#if defined(__AVX512F__)
    return INTRINSIC(_mm512_reduce_add)(value);
#else
    real lanes[LANES];
    store(lanes, value);
    UNROLL for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLL for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
    }
    return lanes[0];
#endif
}
