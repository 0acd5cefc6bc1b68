/* Handlers that hide their use of other registers, which the analysis must not take for light ones. */
#include "core/hit/hook.h"
#include "machine.h"

#define HIDDEN "pcmpeqb %xmm8,%xmm8;"

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(subject, "lea 0(%rax),%rax; xchg %ax,%ax; ret")
	".p2align 4\n"
	ASM_FUNCTION(uses_vector, HIDDEN "ret")
	ASM_FUNCTION(innocent, "mov $1,%eax; ret")
	ASM_FUNCTION(by_call, "call innocent; call uses_vector; ret")
	ASM_FUNCTION(by_tail_call, "jmp uses_vector")
	ASM_FUNCTION(by_branch, "test %rsp,%rsp; jnz uses_vector; ret")
	ASM_FUNCTION(by_loop, "mov $2,%ecx; loop 1f; ret; 1:" HIDDEN "ret")
	ASM_FUNCTION(by_falling_through, "nop")
	ASM_FUNCTION(fallen_into, HIDDEN "ret")
	ASM_FUNCTION(by_table, "lea 2f(%rip),%rcx; movslq (%rcx),%rax; add %rcx,%rax; jmp *%rax; 1:" HIDDEN "ret; 2: .long 1b - 2b")
	ASM_FUNCTION(by_push, "lea uses_vector(%rip),%rax; push %rax; ret")
	ASM_FUNCTION(by_distant_push, "lea uses_vector(%rip),%rax; push %rax; xor %eax,%eax; jmp 1f; 1: ret")
	ASM_FUNCTION(by_retpoline, "lea uses_vector(%rip),%rax; call 2f; 1: pause; lfence; jmp 1b; 2: mov %rax,(%rsp); ret")
	ASM_FUNCTION(by_overlap, "jmp 1f + 1; 1: .byte 0xb8;" HIDDEN "ret")
	ASM_FUNCTION(by_move, "movq %rsp,%xmm11; ret")
	ASM_FUNCTION(by_mmx_move, "test %rsp,%rsp; jnz 1f; pxor %mm1,%mm1; 1: ret")
	ASM_FUNCTION(by_vex, "test %rsp,%rsp; jnz 1f; vpxor %xmm1,%xmm1,%xmm1; 1: ret")
	ASM_FUNCTION(by_arithmetic, "pxor %xmm1,%xmm1; divsd %xmm1,%xmm1; ret")
	ASM_FUNCTION(by_string_move, "mov %rsi,%rdi; movsl; ret")
	ASM_FUNCTION(wide_by_move, "movq %rsp,%xmm7; ret")
	ASM_FUNCTION(wide_by_sum, "movdqu (%rdi),%xmm0; paddq %xmm0,%xmm1; movaps %xmm1,-24(%rsp); ret")
	ASM_FUNCTION(by_mmx, "movq %rsp,%mm0; emms; ret")
	ASM_FUNCTION(by_x87, "fldz; fdiv %st; fstp %st; ret")
	ASM_FUNCTION(by_mxcsr, "movl $0x7f80,-4(%rsp); ldmxcsr -4(%rsp); ret")
	ASM_FUNCTION(by_mask, "test %rsp,%rsp; jnz 1f; kmovq %rax,%k1; 1: ret")
	ASM_FUNCTION(by_invalid, "test %rsp,%rsp; jnz 1f; .byte 0x06; 1: ret")
	ASM_FUNCTION(minimal_with_frame, "push %rbx; sub $256,%rsp; call innocent; incq (%rsi);"
		     "add $256,%rsp; pop %rbx; ret")
	ASM_FUNCTION(light_by_byte, "setz %r10b; ret")
	ASM_FUNCTION(light_by_exchange, "xchg %eax,%r8d; ret")
	ASM_FUNCTION(light_by_pop, "push %rax; pop %rdi; ret")
	ASM_FUNCTION(light_by_syscall, "mov $39,%eax; syscall; ret")
	".popsection");
/* clang-format on */
probe_handler by_call, by_tail_call, by_branch, by_loop, by_falling_through, by_table, by_push, by_distant_push,
	by_retpoline, by_overlap, by_move, by_mmx_move, by_vex, by_arithmetic, by_string_move, wide_by_move,
	wide_by_sum, by_mmx, by_x87, by_mxcsr, by_mask, by_invalid, minimal_with_frame, light_by_byte,
	light_by_exchange, light_by_pop, light_by_syscall;
void subject(void), innocent(void), uses_vector(void);

static struct block {
	char bytes[1024];
} blocks[2];

static __thread long per_thread;

static void by_ifunc(struct probe_hit *hit, void *data)
{
	*(size_t *)data = strlen(blocks[0].bytes);
}

static void by_copying(struct probe_hit *hit, void *data)
{
	blocks[1] = blocks[0];
}

static void by_errno(struct probe_hit *hit, void *data)
{
	errno = EDOM;
}

static void with_tls(struct probe_hit *hit, void *data)
{
	*(long *)data = ++per_thread;
}

static void assert_unnoticed(const char *name)
{
	struct machine before, got;

	/* The first hit of a thread always takes the general routines. */
	for (int run = 0; run < 2; run++) {
		struct machine expected;

		machine_randomize(&before, 64, 1);
		probe_mute();
		machine_run(subject, &before, &expected);
		probe_unmute();
		errno = 0;
		machine_run(subject, &before, &got);
		assert_int_equal(errno, 0);
		assert_same_machine(&expected, &got, name);
	}
}

#define CHECK(handler, path) check(handler, #handler, path)
#define ANY_PATH (-1)

static void check(probe_handler *handler, const char *name, int path)
{
	long data = 0;
	struct probe *probe = attach_at(subject, handlers(handler, handler, &data));

	assert_unnoticed(name);
	if (path != ANY_PATH && probe->entry_path != path)
		fail_msg("%s takes path %d", name, probe->entry_path);
	detach(probe);
}

TEST(no_way_to_other_code_is_overlooked)
{
	probe_handler *const all[] = {by_call,	by_tail_call, by_branch,       by_loop,	     by_falling_through,
				      by_table, by_push,      by_distant_push, by_retpoline, by_overlap};

	for (size_t i = 0; i < COUNT_OF(all); i++)
		check(all[i], "a hidden use", PATH_FULL);
}

TEST(no_kind_of_state_is_overlooked)
{
	CHECK(by_move, PATH_FULL);
	CHECK(by_mmx_move, PATH_FULL);
	CHECK(by_vex, PATH_FULL);
	CHECK(by_arithmetic, PATH_FULL);
	CHECK(by_string_move, PATH_FULL);
	CHECK(by_mmx, PATH_FULL);
	CHECK(by_x87, PATH_FULL);
	CHECK(by_mxcsr, PATH_FULL);
	CHECK(by_mask, PATH_FULL);
	CHECK(by_invalid, PATH_FULL);
}

TEST(what_compilers_make_is_judged_rightly)
{
	CHECK(by_ifunc, PATH_FULL);
	CHECK(by_errno, PATH_FULL);
	CHECK(by_copying, PATH_FULL);
	CHECK(with_tls, ANY_PATH);
}

TEST(plain_handlers_get_the_cheapest_path_that_is_safe)
{
	CHECK(minimal_with_frame, PATH_MINIMAL);
	CHECK(light_by_byte, PATH_LIGHT);
	CHECK(light_by_exchange, PATH_LIGHT);
	CHECK(light_by_pop, PATH_LIGHT);
	CHECK(light_by_syscall, PATH_LIGHT);
	CHECK(wide_by_move, PATH_WIDE);
	CHECK(wide_by_sum, PATH_WIDE);
}

TEST(a_handlers_callee_may_be_probed_before_or_later)
{
	struct tally tally = {0};
	long data = 0;
	struct probe *callee = attach_at(innocent, handlers(rude_entry, rude_return, &tally)), *replaced;

	CHECK(minimal_with_frame, PATH_MINIMAL);
	detach(callee);
	attach_at(subject, handlers(minimal_with_frame, NULL, &data));
	attach_at(innocent,
		  (struct probe_opts)PROBE_OPTS(.on_entry = rude_entry, .data = &tally, .flags = PROBE_FORCE_TRAP));
	assert_unnoticed("a probed callee");
	assert_int_equal(probe_replace("innocent", (void *)uses_vector, NULL, &replaced), 0);
	assert_unnoticed("a replaced callee");
	assert_int_equal(tally.entries, 0);
}
