#include "preload/capture.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "preload/lanes.h"

#define PAGE_MIN 4096

static bool memory_call_is_safe;

/* A seccomp filter may kill a process for process_vm_readv(). */
void capture_start(void)
{
	memory_call_is_safe = prctl(PR_GET_SECCOMP) == 0;
}

/* The kernel reads a new signal mask before it looks at what to do with it, so this changes nothing. */
static bool is_readable(uintptr_t address)
{
	return address >= PAGE_MIN &&
	       arch_syscall(SYS_rt_sigprocmask, -1, (long)align_down(address, 8), 0, 8, 0, 0) == -EINVAL;
}

/* Where process_vm_readv() is forbidden, another thread could still unmap the page between the check and the copy. */
static bool read_in_page(void *to, uintptr_t address, size_t size)
{
	struct iovec local = {to, size}, remote = {(void *)address, size};
	long got = memory_call_is_safe
			   ? arch_syscall(SYS_process_vm_readv, current_tid(), (long)&local, 1, (long)&remote, 1, 0)
			   : -ENOSYS;

	if (got >= 0 || got == -EFAULT)
		return got == (long)size;
	if (!is_readable(address))
		return false;
	memcpy(to, (void *)address, size);
	return true;
}

/* Returns how many bytes could be read. With `to_nul`, stops after the page that holds one. */
static size_t read_memory(char *to, uintptr_t address, size_t size, bool to_nul)
{
	size_t done = 0;

	while (done < size) {
		size_t part = MIN(size - done, PAGE_MIN - (address + done) % PAGE_MIN);

		if (!read_in_page(to + done, address + done, part))
			break;
		done += part;
		if (to_nul && memchr(to + done - part, 0, part))
			break;
	}
	return done;
}

static uint64_t bits_of(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof bits);
	return bits;
}

union raw {
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
	float f32;
};

/* Floats are kept as doubles. */
static uint64_t widen(const struct field *field, union raw raw, size_t size)
{
	if (field->kind == KIND_FLOAT && size == sizeof raw.f32)
		return bits_of(raw.f32);
	return size == 1 ? raw.u8 : size == 2 ? raw.u16 : size == 4 ? raw.u32 : raw.u64;
}

/* An integer that is read as a float gives its bits. */
static uint64_t from_integer(uint64_t bits, size_t size)
{
	return size == sizeof(float) ? bits_of((union raw){.u32 = (uint32_t)bits}.f32) : bits;
}

static uint64_t base_of(const struct probe_hit *hit, const struct spec *spec, const struct field *field,
			const struct captured *captured)
{
	size_t size = field->kind == KIND_FLOAT && !field->hops ? field->size : sizeof(uint64_t);
	union raw raw = {.u64 = 0};

	switch (field->origin) {
	case FROM_ARGUMENT:
		return from_integer(probe_arg(hit, field->index), size);
	case FROM_FLOAT_ARGUMENT:
		return bits_of(probe_float_arg(hit, field->index, field->size));
	case FROM_REGISTER:
		probe_get_register(hit, field->index, &raw, size);
		return widen(field, raw, size);
	case FROM_FIELD:
		raw.u64 = captured->values[field->index];
		return spec->fields[field->index].kind == KIND_FLOAT ? raw.u64 : from_integer(raw.u64, size);
	default:
		return field->kind == KIND_FLOAT ? bits_of(probe_float_retval(hit, field->size)) : probe_retval(hit);
	}
}

static void take_value(const struct probe_hit *hit, const struct spec *spec, size_t index, struct captured *captured)
{
	const struct field *field = &spec->fields[index];
	bool bad = field->origin == FROM_FIELD && captured->bad >> field->index & 1;
	uint64_t value = base_of(hit, spec, field, captured);

	for (size_t hop = 0; hop < field->hops && !bad; hop++) {
		size_t size = hop + 1 == field->hops ? field->size : sizeof value;
		union raw raw = {.u64 = 0};

		value += field->offsets[hop];
		bad = read_memory((char *)&raw, value, size, false) != size;
		value = bad ? value : widen(field, raw, size);
	}
	captured->values[index] = value;
	captured->bad |= (uint32_t)bad << index;
}

static void take_contents(const struct spec *spec, const struct field *field, const struct captured *captured,
			  struct trace_value *value)
{
	char *bytes = (char *)(value + 1), *nul;
	size_t wanted = STRING_MAX + 1, got;

	if (field->kind == KIND_BUFFER) {
		long double length = field->length_field < 0 ? field->length
							     : field_number(&spec->fields[field->length_field],
									    captured->values[field->length_field]);

		if (field->length_field >= 0 && captured->bad >> field->length_field & 1) {
			*value =
				(struct trace_value){captured->values[field->length_field], 0, value->field, VALUE_BAD};
			return;
		}
		wanted = length < 0 ? 0 : length > STRING_MAX ? wanted : (size_t)length;
	}
	got = read_memory(bytes, value->bits, wanted, field->kind == KIND_STRING);
	nul = field->kind == KIND_STRING ? memchr(bytes, 0, got) : NULL;
	value->size = nul ? (size_t)(nul - bytes) : MIN(got, STRING_MAX);
	if (!nul && (field->kind == KIND_STRING || value->size < wanted))
		value->status = got ? VALUE_CUT : VALUE_BAD;
}

void capture(const struct probe_hit *hit, const struct spec *spec, bool late, struct captured *captured,
	     struct trace_event *event)
{
	for (size_t i = late ? RESULT : 0; i < (late ? RESULT + 1 : spec->count); i++)
		take_value(hit, spec, i, captured);
	for (size_t i = 0; i <= RESULT; i++) {
		const struct field *field = &spec->fields[i];
		struct trace_value *value = (struct trace_value *)((char *)event + event->size);

		if ((i >= spec->count && i != RESULT) || field_is_late(field) != late)
			continue;
		*value = (struct trace_value){captured->values[i], 0, i,
					      captured->bad >> i & 1 ? VALUE_BAD : VALUE_WHOLE};
		if ((field->kind == KIND_STRING || field->kind == KIND_BUFFER) && value->bits &&
		    value->status != VALUE_BAD) {
			take_contents(spec, field, captured, value);
			if (value->status != VALUE_BAD)
				captured->texts_matched |=
					filter_match_texts(spec->filter, (int)i, (char *)(value + 1), value->size);
		}
		event->size += sizeof *value + align_up(value->size, 8);
	}
}
