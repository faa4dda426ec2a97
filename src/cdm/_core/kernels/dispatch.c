/* Which variants this CPU runs. Compiled for the baseline, so it is safe everywhere. */
#include <stddef.h>

#include "kernels.h"

extern const cdm_kernels cdm_baseline, cdm_avx2, cdm_avx512, cdm_avx512vnni, cdm_dotprod;

#ifdef CDM_X86_VARIANTS
#include <cpuid.h>

/* Each level includes those before it. */
static int highest_level(void) {
    const unsigned avx = bit_OSXSAVE | bit_AVX | bit_FMA;
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    unsigned a, b, c, d, saved_state;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & avx) != avx) return 0;
    /* The operating system must also save the wide registers. */
    __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
    if ((saved_state & 0x06) != 0x06) return 0;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2)) return 0;
    if ((saved_state & 0xe0) != 0xe0 || (b & avx512) != avx512) return 1;
    return c & bit_AVX512VNNI ? 3 : 2;
}

static const cdm_kernels *const levels[] = {&cdm_baseline, &cdm_avx2, &cdm_avx512, &cdm_avx512vnni};
#elif defined(CDM_ARM_VARIANTS)
#if defined(__linux__)
#include <sys/auxv.h>

static int highest_level(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif defined(__APPLE__)
/* Every Mac with an Arm processor has the dot product. */
static int highest_level(void) { return 1; }
#else
static int highest_level(void) { return 0; }
#endif

static const cdm_kernels *const levels[] = {&cdm_baseline, &cdm_dotprod};
#else
static int highest_level(void) { return 0; }

static const cdm_kernels *const levels[] = {&cdm_baseline};
#endif

const cdm_kernels *cdm_runnable(int position) {
    return position <= highest_level() ? levels[position] : NULL;
}
