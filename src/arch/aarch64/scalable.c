/* Which scalable vector extensions there are. The shim has its own copy of this and vectors.S, for arch_syscall(). */
#include <sys/auxv.h>

#include "frame.h"

#ifndef HWCAP2_SME
#define HWCAP2_SME (1 << 23)
#endif

uint64_t scalable_features;

#ifdef AGENT
#define AT_LOAD
#else
#define AT_LOAD __attribute__((constructor(101))) /* since the shim's copy has no arch_init() to call it */
#endif

AT_LOAD void find_scalable_features(void)
{
	scalable_features = (getauxval(AT_HWCAP) & HWCAP_SVE ? 1 << SVE_BIT : 0) |
			    (getauxval(AT_HWCAP2) & HWCAP2_SME ? 1 << SME_BIT : 0);
}
