/* Which variants this CPU runs. Compiled for the baseline, so it is safe everywhere. */
#include <stddef.h>

#include "kernels.h"

extern const cdm_kernels cdm_baseline, cdm_avx2, cdm_avxvnni, cdm_avx512, cdm_avx512vnni,
    cdm_dotprod;

enum { MOST_VARIANTS = 5 };

/* list_faster: write those that are faster than the baseline, slowest first. */
#ifdef CDM_X86_VARIANTS
#include <cpuid.h>

static void list_faster(const cdm_kernels **next) {
    const unsigned avx = bit_OSXSAVE | bit_AVX | bit_FMA;
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    unsigned a, b, c, d, saved_state;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & avx) != avx) return;
    /* The operating system must also save the wide registers. */
    __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
    if ((saved_state & 0x06) != 0x06) return;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2)) return;
    const int has_avx512 = (saved_state & 0xe0) == 0xe0 && (b & avx512) == avx512;
    const int has_avx512vnni = has_avx512 && c & bit_AVX512VNNI;
    *next++ = &cdm_avx2;
#ifdef CDM_AVX_VNNI
    const unsigned avx_vnni = 1u << 4;
    if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & avx_vnni) *next++ = &cdm_avxvnni;
#endif
    if (has_avx512) *next++ = &cdm_avx512;
    if (has_avx512vnni) *next++ = &cdm_avx512vnni;
}
#elif defined(CDM_ARM_VARIANTS) && defined(__linux__)
#include <sys/auxv.h>

static void list_faster(const cdm_kernels **next) {
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) *next = &cdm_dotprod;
}
#elif defined(CDM_ARM_VARIANTS) && defined(__APPLE__)
/* Every Mac with an Arm processor has the dot product. */
static void list_faster(const cdm_kernels **next) { *next = &cdm_dotprod; }
#else
static void list_faster(const cdm_kernels **next) { (void)next; }
#endif

const cdm_kernels *cdm_runnable(int position) {
    const cdm_kernels *runnable[MOST_VARIANTS] = {&cdm_baseline};
    list_faster(runnable + 1);
    return position < MOST_VARIANTS ? runnable[position] : NULL;
}
