#include "arch/system_calls.h"

#include <emmintrin.h>
#include <string.h>

#include "base/fetch_ahead.h"
#include "opcodes.h"

#define LANES 16
#define BLOCK 64
#define SETUP_MAX 64 /* bytes from the load of a call's number to the call */
#define REX_B 1
#define REX_R 4
#define REX_WIDE 0x48

const char *const arch_system_call_registers[] = {"rax", "rdi", "rsi", "rdx", "r10", "r8"};
const size_t arch_system_call_size = 2;

static __m128i lanes_equal(const uint8_t *bytes, char value)
{
	return _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)bytes), _mm_set1_epi8(value));
}

static bool may_start_call(const uint8_t *block)
{
	__m128i any = _mm_setzero_si128();

	fetch_ahead(block);
#pragma GCC unroll 4
	for (size_t at = 0; at < BLOCK; at += LANES)
		any |= lanes_equal(block + at, 0x0f) & lanes_equal(block + at + 1, 0x05);
	return _mm_movemask_epi8(any);
}

/* memmem() is several times slower for two bytes, and this goes through all of a program's text. */
size_t arch_find_system_call(struct code_view text, size_t offset)
{
	while (offset + BLOCK < text.size && !may_start_call(text.bytes + offset))
		offset += BLOCK;
	for (; offset + 1 < text.size; offset++)
		if (text.bytes[offset] == 0x0f && text.bytes[offset + 1] == 0x05)
			return offset;
	return text.size;
}

/* The register that a mov, lea or xor writes. Anything else may write rax, as far as we care. */
static unsigned written_register(const struct insn *insn)
{
	uint8_t modrm = insn->bytes[insn->modrm_at];
	unsigned high = insn->rex & REX_B ? 8 : 0;

	if (insn->map || insn->rex2)
		return RAX;
	switch (insn->opcode) {
	case 0x8b: /* mov r, r/m */
	case 0x8d: /* lea */
	case 0x63: /* movslq */
		return insn_extension(insn) + (insn->rex & REX_R ? 8 : 0);
	case 0x89: /* mov r/m, r */
	case 0x31: /* xor r/m, r */
	case 0xc7: /* mov r/m, imm */
		return modrm >> 6 == 3 ? (modrm & 7) + high : NO_REGISTER;
	default:
		return insn->opcode >> 3 == 0xb8 >> 3 ? (insn->opcode & 7) + high : RAX;
	}
}

static long constant_for_rax(const struct insn *insn)
{
	bool is_plain = !insn->map && !insn->rex2 && !(insn->rex & (REX_B | REX_R));
	bool on_rax = insn->modrm_at && insn->bytes[insn->modrm_at] == 0xc0;

	if (is_plain && insn->immediate_size >= 4 && (insn->opcode == 0xb8 || (insn->opcode == 0xc7 && on_rax)))
		return (uint32_t)insn_immediate(insn);
	return is_plain && insn->opcode == 0x31 && on_rax ? 0 : ANY_SYSTEM_CALL;
}

long arch_system_call_number(struct code_view function, size_t offset)
{
	long number = ANY_SYSTEM_CALL;
	size_t at = 0, loaded_at = 0;
	struct insn insn;

	for (; at < offset && decode(function, at, &insn); at += insn.length) {
		if (at + SETUP_MAX < offset || written_register(&insn) != RAX)
			continue;
		number = constant_for_rax(&insn);
		loaded_at = at + insn.length;
	}
	if (at != offset)
		return NO_SYSTEM_CALL;
	for (at = loaded_at; number >= 0 && at <= offset && decode(function, at, &insn); at += insn.length)
		if (arch_branches_to(function, at))
			return ANY_SYSTEM_CALL;
	return number;
}

static bool follows(struct code_view text, size_t offset, const uint8_t *bytes, size_t size)
{
	return offset >= size && memcmp(text.bytes + offset - size, bytes, size) == 0;
}

bool arch_is_cancellable_call(struct code_view text, size_t offset)
{
	static const uint8_t keeps_flag[] = {0x4c, 0x89, 0x5c, 0x24, 0x08}; /* mov %r11,8(%rsp) */

	return follows(text, offset, keeps_flag, sizeof keeps_flag);
}

void arch_end_system_call(struct frame *frame, const uint8_t *instruction, long result)
{
	(void)instruction;
	frame->rax = result;
}

/* Setting it takes a system call, whose number may not show, or wrfsbase. So this looks for a use of it. */
bool arch_keeps_thread_pointer(struct code_view text)
{
	const uint8_t *end = text.bytes + text.size;

	/* An instruction of 64 bits with %fs, and an absolute address in its ModRM and SIB bytes. */
	for (const uint8_t *at = text.bytes; (at = memchr(at, PREFIX_FS, end - at)) && end - at > 4; at++)
		if ((at[1] & ~REX_R) == REX_WIDE && (at[3] & 0xc7) == 0x04 && at[4] == 0x25)
			return true;
	return false;
}

int32_t arch_find_glibc_errno(struct code_view text)
{
	static const uint8_t loads[] = {0x48, 0xc7, 0xc1}; /* mov $offset,%rcx */
	/* neg %eax; mov %eax,%fs:(%rcx); or $-1,%rax; ret */
	static const uint8_t stores[] = {0xf7, 0xd8, 0x64, 0x89, 0x01, 0x48, 0x83, 0xc8, 0xff, 0xc3};
	const uint8_t *found = memmem(text.bytes, text.size, stores, sizeof stores);
	int32_t offset = 0;

	if (found && found >= text.bytes + sizeof offset &&
	    follows(text, found - text.bytes - sizeof offset, loads, sizeof loads))
		memcpy(&offset, found - sizeof offset, sizeof offset);
	return offset;
}

int32_t arch_find_musl_errno(struct code_view text)
{
	static const uint8_t offsets[] = {ARCH_MUSL_ERRNO, ARCH_MUSL_ERRNO + 8}; /* the second from 1.1.20 to 1.2.1 */

	for (size_t i = 0; i < sizeof offsets; i++) {
		/* mov %fs:0,%rax; add $offset,%rax; ret */
		const uint8_t code[] = {0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0, 0x48, 0x83, 0xc0, offsets[i], 0xc3};

		if (memmem(text.bytes, text.size, code, sizeof code))
			return offsets[i];
	}
	return 0;
}

/* A hit does not restore it. */
void arch_keep_thread_pointer(struct frame *frame)
{
	(void)frame;
}
