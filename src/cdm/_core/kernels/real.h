/* The kernels of one floating type. Included once for each value of REAL_BYTES: the names below
 * stand for that type's own, and TYPED(name) gives name_f32 or name_f64. */

#if REAL_BYTES == 4
#define real float
#define real_bits uint32_t
#define TYPED(name) JOIN(name, f32)
#define INTRINSIC(name) JOIN(name, ps)
#else
#define real double
#define real_bits uint64_t
#define TYPED(name) JOIN(name, f64)
#define INTRINSIC(name) JOIN(name, pd)
#endif

#define LANES (VECTOR_BYTES / REAL_BYTES)
#define STRIP (VECTORS * LANES)

#include "vector.h"

#include "elementary.h"
#include "loss.h"
#include "pack.h"
#include "product.h"
#include "reduce.h"
#include "spreads.h"

#undef real
#undef real_bits
#undef TYPED
#undef INTRINSIC
#undef LANES
#undef STRIP
