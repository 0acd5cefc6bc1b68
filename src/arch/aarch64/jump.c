/*
 * Resuming at any pc. Every indirect branch needs a register for its target, so only the kernel can set the pc and all
 * registers at once. It does when a signal handler returns, and this makes up the frame for that.
 */
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unwind.h>

#include "base/util.h"
#include "decode.h"

#define SVE_FLAG_STREAMING 1

/* As the kernel's headers have it since they know SME. */
struct sve_record {
	struct _aarch64_ctx head;
	uint16_t length, flags, reserved[2];
	uint8_t registers[];
};

/* A ucontext_t's records have 4,096 bytes, so the SVE one is always declared as extra. */
struct records {
	struct fpsimd_context fpsimd;
	struct extra_context extra;
	_Alignas(16) struct _aarch64_ctx end;
};

struct signal_frame {
	siginfo_t info;
	ucontext_t context;
};

#define RECORDS_AT offsetof(struct signal_frame, context.uc_mcontext.__reserved)

/* Not memcpy(), which may be probed: the hit is over, so that would count. */
static void copy_bytes(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)to)[i] = ((const uint8_t *)from)[i];
}

/* The other bits of PSTATE that a program can set. Each reads in its own place. */
static uint64_t processor_modes(void)
{
	uint64_t dit = 0, ssbs = 0, tco = 0;

	if (cpu.hwcap & HWCAP_DIT)
		__asm__ volatile("mrs %0,S3_3_C4_C2_5" : "=r"(dit));
	if (cpu.hwcap & HWCAP_SSBS)
		__asm__ volatile("mrs %0,S3_3_C4_C2_6" : "=r"(ssbs));
	if (cpu.hwcap2 & HWCAP2_MTE)
		__asm__ volatile("mrs %0,S3_3_C4_C2_7" : "=r"(tco));
	return dit | ssbs | tco;
}

static size_t sve_bytes(const struct vectors *vectors)
{
	return 32 * vectors->length + 17 * (vectors->length / 8);
}

static size_t sve_record_size(const struct vectors *vectors)
{
	return vectors->mode ? align_up(sizeof(struct sve_record) + sve_bytes(vectors), 16) : 0;
}

/* The memory is zero, which ends each list of records. */
static void fill_records(struct records *records, const struct vectors *vectors)
{
	struct sve_record *sve = (struct sve_record *)(records + 1);
	bool streaming = vectors->mode >> SME_BIT & 1;

	records->fpsimd.head = (struct _aarch64_ctx){FPSIMD_MAGIC, sizeof records->fpsimd};
	records->fpsimd.fpsr = vectors->fpsr;
	records->fpsimd.fpcr = vectors->fpcr;
	for (size_t n = 0; n < 32; n++)
		copy_bytes(&records->fpsimd.vregs[n], vectors->registers + n * vectors->length, 16);
	if (!vectors->mode)
		return;
	records->extra.head = (struct _aarch64_ctx){EXTRA_MAGIC, sizeof records->extra};
	records->extra.datap = (uintptr_t)sve;
	records->extra.size = sve_record_size(vectors) + 16;
	sve->head = (struct _aarch64_ctx){SVE_MAGIC, sve_record_size(vectors)};
	sve->length = vectors->length;
	sve->flags = streaming ? SVE_FLAG_STREAMING : 0;
	copy_bytes(sve->registers, vectors->registers, sve_bytes(vectors) - (streaming ? vectors->length / 8 : 0));
}

void jump_to_frame(struct frame *frame)
{
	size_t size = RECORDS_AT + sizeof(struct records) + sve_record_size(frame->state.vectors) + 16;
	void *memory = __builtin_alloca(size);
	ucontext_t *context = &((struct signal_frame *)memory)->context;

	for (size_t i = 0; i < size / 8; i++)
		((volatile uint64_t *)memory)[i] = 0;
	for (unsigned n = 0; n <= X30; n++)
		copy_bytes(&context->uc_mcontext.regs[n], frame_x(frame, n), sizeof(uint64_t));
	context->uc_mcontext.sp = frame->sp;
	context->uc_mcontext.pc = frame->pc;
	context->uc_mcontext.pstate = (frame->flags & 0xf0000000) | processor_modes();
	fill_records((struct records *)((char *)memory + RECORDS_AT), frame->state.vectors);
	svc_discarding_vectors(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)&context->uc_sigmask, sizeof(uint64_t), 0, 0);
	svc_discarding_vectors(SYS_sigaltstack, 0, (long)&context->uc_stack, 0, 0, 0, 0);
	/* Unwinders take `mov x8` directly before `svc` for the kernel's own signal return. */
	__asm__ volatile("mov x8,%1\n\tmov sp,%0\n\tsvc #0" : : "r"(memory), "i"(SYS_rt_sigreturn) : "x8", "memory");
	__builtin_unreachable();
}

/* The agent has no unwinder to ask. */
static bool share_unwind_table(uintptr_t site, uintptr_t pc)
{
#ifdef AGENT
	(void)site;
	(void)pc;
	return false;
#else
	void *function;
	bool inside;

	probe_mute();
	function = _Unwind_FindEnclosingFunction((void *)(site + 1));
	inside = function && function == _Unwind_FindEnclosingFunction((void *)(pc + 1));
	probe_unmute();
	return inside;
#endif
}

/* Without an unwind table, only the site and the next instruction are known to be the function's. */
static bool is_in_body(uintptr_t site, uintptr_t pc)
{
	if (pc < site || pc - site <= INSN_SIZE)
		return pc >= site;
	return share_unwind_table(site, pc);
}

void sign_if_in_body(struct frame *frame)
{
	const struct hot_site *site = frame->state.site;

	if (!frame->state.moved || is_in_body(site->address, frame->pc))
		frame_set_return_address(
			frame, arch_sign(frame_return_address(frame), frame->sp, site->entry & ENTRY_SIGNED_B));
}
