/* Vector exp and log, to a few units in the last place. */

#define vec_exp TYPED(vec_exp)
#define vec_log TYPED(vec_log)

#define MANTISSA_BITS (REAL_BYTES == 4 ? 23 : 52)
#define EXPONENT_BIAS (REAL_BYTES == 4 ? 127 : 1023)
/* Adding this rounds to a whole number and leaves that number in the low bits. */
#define ROUNDER ((real)((real_bits)3 << (MANTISSA_BITS - 1)))
/* log 2 in two parts; the first times any exponent is exact. */
#define LOG2_HEAD ((real)0.693359375)
#define LOG2_TAIL ((real)-2.1219444005469058277e-4)

/* For x <= 0. Gives 0 where the result would be subnormal, and for NaN. */
INLINE vec vec_exp(vec x) {
    enum { DEGREE = REAL_BYTES == 4 ? 6 : 12 };
    static const real taylor[] = {
        1.0,        1.0,         1.0 / 2,      1.0 / 6,       1.0 / 24,       1.0 / 120, 1.0 / 720,
        1.0 / 5040, 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600};
    const vec lowest = splat(REAL_BYTES == 4 ? -86 : -707);
    vec_bits representable = (vec_bits)(x >= lowest);
    x = larger(x, lowest);
    vec rounded = x * (real)1.4426950408889634074 + ROUNDER;
    vec exponent = rounded - ROUNDER;
    vec rest = x - exponent * LOG2_HEAD - exponent * LOG2_TAIL;
    vec series = splat(taylor[DEGREE]);
    UNROLL for (int power = DEGREE - 1; power >= 0; power--) series = series * rest + taylor[power];
    return (vec)(((vec_bits)series + ((vec_bits)rounded << MANTISSA_BITS)) & representable);
}

/* For normal, finite x > 0. Gives a finite number for 0. */
INLINE vec vec_log(vec x) {
    enum { TERMS = REAL_BYTES == 4 ? 4 : 10 };
    const vec_bits root_half = (vec_bits)splat((real)0.70710678118654752440);
    /* x = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2). */
    vec_bits shifted = (vec_bits)x + ((vec_bits)splat(1) - root_half);
    vec exponent = (vec)((shifted >> MANTISSA_BITS) + (vec_bits)splat(ROUNDER));
    exponent -= ROUNDER + EXPONENT_BIAS;
    vec mantissa = (vec)((shifted & (((real_bits)1 << MANTISSA_BITS) - 1)) + root_half);
    /* log m = 2 atanh((m - 1) / (m + 1)) */
    vec ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio;
    vec series = splat((real)2 / (2 * TERMS - 1));
    UNROLL for (int term = TERMS - 2; term >= 0; term--) {
        series = series * square + (real)2 / (real)(2 * term + 1);
    }
    return exponent * (real)0.69314718055994530942 + ratio * series;
}
