/* A module whose data is too large to be searched at each start. */
#include <errno.h>

#include "glibc_only.h"
#include "support.h"

char ballast[2 << 20] = {1};
static struct tally tally;

#define TEXT_OF(value) #value
#define SIGNATURE(value) ".long " TEXT_OF(value) "\n"

#if defined(__x86_64__)
#define FILLER ".fill 16,1,0x90\n"
#else
#define FILLER "nop; nop; nop; nop\n"
#endif
#if defined(__powerpc64__)
#define RETURN "blr\n"
#else
#define RETURN "ret\n"
#endif

/* clang-format off */
__asm__(".text\n.p2align 4\n"
	ASM_FUNCTION(sequence, FILLER "1:" FILLER "2:" FILLER RETURN SIGNATURE(RSEQ_SIG) "3:" RETURN)
	".pushsection .data\n.balign 32\n4: .long 0,0\n.quad 1b,2b-1b,3b\n.popsection");
__asm__(".text\n.p2align 4\n"
	ASM_FUNCTION(handed, "nop\n1:" FILLER "2:" RETURN) SIGNATURE(RSEQ_SIG) "3:" RETURN
	".pushsection .data\n.balign 32\n.long 0,0\n.quad 1b,2b-1b,3b\n.popsection");
/* clang-format on */

TEST(an_rseq_section_is_found_at_the_entry_of_a_function_that_is_handed_its_descriptor)
{
	assert_refused("handed", handlers(tally_entry, NULL, &tally), ENOTSUP, "rseq");
}

TEST(an_rseq_section_is_found_however_its_function_comes_by_the_descriptor)
{
	assert_refused("sequence+20", handlers(tally_entry, NULL, &tally), ENOTSUP, "rseq");
	attach("sequence+32", handlers(tally_entry, NULL, &tally));
}
