/* Every kernel, compiled once for each instruction set. VARIANT names the result. */
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "kernels.h"
#include "target.h"

#define REAL_BYTES 4
#include "real.h"
#undef REAL_BYTES
#define REAL_BYTES 8
#include "real.h"

#include "bound.h"
#include "one_query.h"
#include "tasks.h"
#include "per_feature.h"

static double spin(int64_t rounds) {
    enum { CHAINS = MR * VECTORS };
    volatile float seed = 0.5f;
    vec_f32 sums[CHAINS], factor = splat_f32(seed), term = splat_f32(seed);
    UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = splat_f32(seed);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + term;
    }
    UNROLL for (int i = 0; i < CHAINS; i++) seed = total_f32(sums[i]);
    return (double)rounds * CHAINS * (VECTOR_BYTES / 4);
}

#define REAL_KERNELS(type)                                                                  \
    {                                                                                       \
        .pack = pack_##type, .product = product_##type,                                     \
        .product_above = product_above_##type, .dot = dot_##type, .squares = squares_##type, \
        .above = above_##type, .logsumexp = logsumexp_##type, .sum_exp = sum_exp_##type,    \
        .spreads = spreads_##type,                                                          \
        .sigmoid = sigmoid_##type, .bins = bins_##type, .reaches = reaches_##type,          \
        .pair_loss = pair_loss_##type,                                                      \
    }

const cdm_kernels JOIN(cdm, VARIANT) = {
    .name = QUOTE(VARIANT),
    .real = {REAL_KERNELS(f32), REAL_KERNELS(f64)},
    .bound_above = bound_above,
    .code_products = code_products,
    .scan_sketches = scan_sketches,
    .mismatches = mismatches,
    .squared_differences = squared_differences,
    .mix_rows = mix_rows,
    .features = features,
    .short_sums = SHORT_SUMS,
    .bound_cost = BOUND_COST,
    .spin = spin,
};
