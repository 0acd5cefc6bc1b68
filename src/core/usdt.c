#include "core/usdt.h"

#include <stdlib.h>

#include "base/util.h"
#include "core/symbols.h"

#define NT_STAPSDT 3

static const char *take_string(struct bytes *bytes)
{
	const uint8_t *start = bytes->data, *end = memchr(start, 0, bytes->size);

	if (!end)
		return NULL;
	*bytes = (struct bytes){end + 1, bytes->size - (end + 1 - start)};
	return (const char *)start;
}

bool marker_next(struct bytes *notes, struct marker_note *note)
{
	struct bytes content;
	uint64_t words[3];

	while (elf_next_note(notes, "stapsdt", NT_STAPSDT, &content)) {
		if (content.size < sizeof words)
			continue;
		memcpy(words, content.data, sizeof words);
		content = (struct bytes){content.data + sizeof words, content.size - sizeof words};
		*note = (struct marker_note){.address = words[0], .base = words[1], .semaphore = words[2]};
		if ((note->provider = take_string(&content)) && (note->name = take_string(&content)) &&
		    (note->arguments = take_string(&content)))
			return true;
	}
	return false;
}

/* If a tool moved the sections after linking, .stapsdt.base moved with them. */
uintptr_t marker_address(const struct module *module, const struct marker_note *note, uint64_t address)
{
	return module->bias + address +
	       (module->file.marker_base && note->base ? module->file.marker_base - note->base : 0);
}

/* SIZE@OPERAND, where a negative size means signed. */
static const char *parse_argument(struct module *module, const char *text, struct marker_argument *argument)
{
	const char *at = strchr(text, '@');
	long size = at ? strtol(text, NULL, 10) : 8;
	struct operand operand;

	if (size < -8 || size > 8 || __builtin_popcountl(labs(size)) != 1 ||
	    !arch_parse_operand(at ? at + 1 : text, &operand))
		return "an argument of the marker is in a form that is not understood";
	if (operand.symbol[0]) {
		uint32_t number = symbol_find(module, operand.symbol, 0);
		uint64_t value;

		if (!number)
			return "an argument of the marker names a symbol that was stripped";
		value = symbol_get(module, number).elf->st_value;
		while ((number = symbol_find(module, operand.symbol, number)))
			if (symbol_get(module, number).elf->st_value != value)
				return "an argument of the marker names a variable, and several have that name";
		operand.offset = (int64_t)(operand.offset + module->bias + value);
	}
	*argument = (struct marker_argument){operand.offset,	     (int16_t)operand.base,
					     (int16_t)operand.index, operand.scale,
					     operand.shift,	     labs(size),
					     operand.memory,	     size < 0};
	return NULL;
}

/* Arguments are separated by spaces, but an operand in brackets may have some too. */
static size_t argument_length(const char *text)
{
	size_t length = 0;

	for (int depth = 0; text[length] && (depth || text[length] != ' '); length++)
		depth += (text[length] == '[') - (text[length] == ']');
	return length;
}

static bool is_writable(const struct module *module, uintptr_t address)
{
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++)
		if (header->p_type == PT_LOAD && address - module->bias - header->p_vaddr < header->p_memsz)
			return header->p_flags & PF_W;
	return false;
}

const char *marker_prepare(struct module *module, const struct marker_note *note, struct marker *marker)
{
	uintptr_t semaphore = note->semaphore ? marker_address(module, note, note->semaphore) : 0;
	const char *why = NULL;

	*marker = (struct marker){0};
	if (semaphore && (semaphore % 2 || !is_writable(module, semaphore)))
		return "the marker's semaphore is not in writable memory";
	marker->semaphore = (uint16_t *)semaphore;
	for (const char *text = note->arguments; !why && *(text += strspn(text, " ")); text += argument_length(text)) {
		char one[128] = "";

		if (marker->count == MARKER_ARGS_MAX || argument_length(text) >= sizeof one)
			return "the marker has too many arguments, or one that is too long";
		memcpy(one, text, argument_length(text));
		why = parse_argument(module, one, &marker->arguments[marker->count++]);
	}
	return why;
}
