#include "core/modules/usdt.h"

#include <stdlib.h>

#include "core/modules/functions.h"
#include "core/modules/symbols.h"

#define NT_STAPSDT 3
#define ARGUMENT_BYTES_MAX 320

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
		note->provider = take_string(&content);
		note->name = take_string(&content);
		note->arguments = take_string(&content);
		if (note->arguments)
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

/* Of several variables of one name, a static function means the one in its own source file. Returns 0 in doubt. */
static uint32_t find_variable(struct module *module, const char *name, uintptr_t site)
{
	const struct function *function = function_at(module, site);
	uint32_t user = function ? function->symbol : 0, first = symbol_find(module, name, 0);
	bool has_namesake = false;

	for (uint32_t number = first; number; number = symbol_find(module, name, number)) {
		struct symbol symbol = symbol_get(module, number);

		if (user && symbols_share_file(module, user, number) && symbol_is_static(module, symbol) &&
		    symbol_is_static(module, symbol_get(module, user)))
			return number;
		has_namesake |= symbol.elf->st_value != symbol_get(module, first).elf->st_value;
	}
	return has_namesake ? 0 : first;
}

static bool add_symbol(struct module *module, struct operand *operand, uintptr_t site)
{
	const Elf64_Phdr *tls = module_header(module, PT_TLS);
	uint32_t number = find_variable(module, operand->symbol, site);
	uint64_t value = number ? symbol_get(module, number).elf->st_value : 0;

	if (!number || (operand->symbol_use != SYMBOL_ADDRESS && !tls))
		return false;
	if (operand->symbol_use == SYMBOL_ADDRESS)
		value += module->bias;
	if (operand->symbol_use == SYMBOL_FROM_THREAD_POINTER)
		value += arch_program_tls_offset(tls);
	operand->offset = (int64_t)(operand->offset + value);
	return true;
}

/* The length of SIZE@ or SIZEf@, where a negative size means signed; or 0, since the oldest notes have none. */
static size_t size_length(const char *text)
{
	size_t sign = *text == '-', digits = strspn(text + sign, "0123456789"), length = sign + digits;

	length += text[length] == 'f';
	return digits && text[length] == '@' ? length + 1 : 0;
}

static struct marker_argument parse_argument(struct module *module, uintptr_t site, const char *start, size_t length)
{
	size_t prefix = size_length(start);
	long size = prefix ? strtol(start, NULL, 10) : (long)sizeof(uint64_t);
	bool is_float = prefix && start[prefix - 2] == 'f';
	char text[ARGUMENT_BYTES_MAX] = "";
	struct operand operand;

	if (length < sizeof text)
		memcpy(text, start + prefix, length - prefix);
	if (size < -8 || size > 8 || __builtin_popcountl(labs(size)) != 1 || (is_float && labs(size) < 4) ||
	    !arch_parse_operand(text, &operand))
		return (struct marker_argument){.base = -1, .index = -1, .is_unreadable = true};
	if (operand.symbol[0] && !add_symbol(module, &operand, site))
		return (struct marker_argument){.base = -1, .index = -1, .is_unreadable = true, .lacks_symbol = true};
	return (struct marker_argument){
		.offset = operand.offset,
		.base = (int16_t)operand.base,
		.index = (int16_t)operand.index,
		.scale = operand.scale,
		.shift = operand.shift,
		.index_form = operand.index_form,
		.size = labs(size),
		.memory = operand.memory,
		.per_thread = operand.per_thread,
		.is_signed = size < 0 && !is_float,
		.is_float = is_float,
		.in_module = operand.symbol[0] && operand.symbol_use == SYMBOL_ADDRESS,
	};
}

/* Arguments are separated by spaces, but an operand may have some too. So one with a size ends only at the next size.
 */
static size_t argument_length(const char *text)
{
	size_t length = 0;

	for (int depth = 0; text[length]; length++) {
		if (text[length] == ' ' && !depth && (!size_length(text) || size_length(text + length + 1)))
			break;
		depth += (text[length] == '[') - (text[length] == ']');
	}
	return length;
}

static bool is_writable(const struct module *module, uintptr_t address)
{
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++)
		if (header->p_type == PT_LOAD && address - module->bias - header->p_vaddr < header->p_memsz)
			return header->p_flags & PF_W;
	return false;
}

struct refusal marker_prepare(struct module *module, const struct marker_note *note, struct marker *marker)
{
	uintptr_t semaphore = note->semaphore ? marker_address(module, note, note->semaphore) : 0;
	uintptr_t site = marker_address(module, note, note->address);

	*marker = (struct marker){0};
	if (semaphore && (semaphore % 2 || !is_writable(module, semaphore)))
		return refuse(ENOTSUP, "the marker's semaphore is not in writable memory");
	marker->semaphore = (uint16_t *)semaphore;
	for (const char *text = note->arguments; *(text += strspn(text, " ")) && marker->count < MARKER_ARGS_MAX;
	     text += argument_length(text))
		marker->arguments[marker->count++] = parse_argument(module, site, text, argument_length(text));
	return NOT_REFUSED;
}
