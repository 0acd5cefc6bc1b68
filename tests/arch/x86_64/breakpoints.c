/* A debugger that comes later puts its breakpoint after a function's prologue, which may be shorter than a jump. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <ucontext.h>

#include "support.h"

#define INT3 0xcc
#define WALL_BYTES 200
#define FILL ".fill 200,1,0xf4"

/* A symbol after the prologue would count as a way in, so its size lies in the wall that follows. */
#define SUBJECT(name, prologue, body) \
	WITH_TABLE(name, prologue "; 1:" body "; ret") ASM_FUNCTION(name##_wall, FILL "; .byte 1b-" #name ";" FILL)
#define FRAME "push %rbp; mov %rsp,%rbp"
#define FAR_BELOW "lea -0x1000(%rdi),%eax; " /* these bytes spell a free address */
#define SEVEN "mov $7,%eax; "

/* As without optimisation, there is no padding nearby. The module poses as clang's. */
/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(wall, FILL)
	SUBJECT(framed, FRAME, SEVEN "pop %rbp")
	SUBJECT(landing, "endbr64;" FRAME, SEVEN "pop %rbp")
#ifdef NO_LINES
	SUBJECT(storing, FRAME, "sub $16,%rsp; mov %edi,-4(%rbp);" SEVEN "leave")
#else
	SUBJECT(storing, FRAME "; mov %edi,-4(%rbp)", SEVEN "pop %rbp")
#endif
#ifdef POSES_AS_CLANG
	SUBJECT(aligning, "push %rax", FAR_BELOW SEVEN "pop %rcx")
	SUBJECT(saving, "endbr64; push %r14", FAR_BELOW SEVEN "pop %r14")
	SUBJECT(clearing, "push %rbx; xor %ebx,%ebx", FAR_BELOW SEVEN "pop %rbx")
	SUBJECT(copying, "push %rbx; mov %rdi,%rbx", SEVEN "pop %rbx")
	SUBJECT(reserving, "sub $24,%rsp", SEVEN "add $24,%rsp")
	SUBJECT(keeping, "push %rbp; push %r14; push %rbx", SEVEN "pop %rbx; pop %r14; pop %rbp")
	SUBJECT(zeroing, FRAME, "xor %eax,%eax;" SEVEN "pop %rbp")
	SUBJECT(narrowing, FRAME "; mov %dil,%al; mov %al,-1(%rbp)", "xor %eax,%eax;" SEVEN "pop %rbp")
	SUBJECT(spilling, "push %rax; movsd %xmm0,(%rsp)", SEVEN "pop %rcx")
	SUBJECT(crowded, "push %rax", SEVEN "pop %rcx")
	/* The first statement looks like a part of the prologue, or a part of that like a statement. */
	SUBJECT(assigning, "sub $72,%rsp", "mov %dil,(%rsp);" SEVEN "add $72,%rsp")
	SUBJECT(comparing, "push %r14; push %rbx", "xor %ecx,%ecx;" SEVEN "pop %rbx; pop %r14")
	SUBJECT(hoisting, "push %r14; mov $1,%al", FAR_BELOW SEVEN "pop %r14")
	".ident \"clang version 0\"\n"
#else
	SUBJECT(pushing, FRAME, "sub $8,%rsp;" SEVEN "leave")
#endif
	".popsection");
/* clang-format on */

static const char *const subjects[] = {
	"framed",   "landing",	"storing",
#ifdef POSES_AS_CLANG
	"aligning", "saving",	"clearing",  "copying",	  "reserving", "keeping",  "crowded",
	"zeroing",  "spilling", "narrowing", "assigning", "comparing", "hoisting",
#else
	"pushing",
#endif
};

static uint8_t *body;
static uint8_t under_breakpoint;
static int stops;

static void write_byte(uint8_t byte)
{
	void *page = (void *)((uintptr_t)body & -(uintptr_t)getpagesize());

	mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC);
	*body = byte;
	mprotect(page, 1, PROT_READ | PROT_EXEC);
}

static void on_breakpoint(int signal, siginfo_t *info, void *context)
{
	stops += --((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] == (greg_t)body;
	write_byte(under_breakpoint);
}

static void assert_one_stops_and_counts(const char *name)
{
	int (*function)(void) = dlsym(RTLD_DEFAULT, name);
	struct tally tally = {0};
	struct probe *probe = count_calls(name, &tally);
	char label[32];

	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO}, NULL);
	snprintf(label, sizeof label, "%s_wall", name);
	body = (uint8_t *)function + ((uint8_t *)dlsym(RTLD_DEFAULT, label))[WALL_BYTES];
	under_breakpoint = *body;
	stops = 0;
	write_byte(INT3);
	assert_int_equal(function() + function(), 14);
	assert_int_equal(stops, 1);
	assert_true(tally.entries == 2 && tally.returns == 2);
	detach(probe);
	assert_int_equal(function(), 7);
}

static void assert_stops_and_counts(void)
{
	for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++)
		assert_one_stops_and_counts(subjects[i]);
}

TEST(a_later_breakpoint_after_a_short_prologue_stops)
{
	assert_stops_and_counts();
}

TEST(a_later_breakpoint_after_a_short_prologue_stops_among_threads)
{
	become_threaded();
	assert_stops_and_counts();
}

/* So a debugger starts a program. The heap then lies just where a position-dependent one's puns lead. */
TEST(a_later_breakpoint_stops_without_aslr)
{
	if (personality(ADDR_NO_RANDOMIZE) < 0)
		skip_test("ASLR cannot be turned off");
	execl("/proc/self/exe", "breakpoints", "a_later_breakpoint_after_a_short_prologue_stops",
	      "a_later_breakpoint_after_a_short_prologue_stops_among_threads", NULL);
	fail();
}
