/* USDT arguments as compilers print them: 5, x0, [sp, 24], [x1, x2, lsl 3], [x0, #:lo12:counter+4]. */
#include <ctype.h>
#include <stdlib.h>

#include "arch/arch.h"
#include "base/util.h"

static const char *skip(const char *text, const char *word)
{
	text += strspn(text, " ");
	return starts_with(text, word) ? text + strlen(word) : NULL;
}

static const char *parse_number(const char *text, int64_t *number)
{
	char *end;

	text += strspn(text, " #");
	if (!isdigit((unsigned char)text[*text == '-' || *text == '+']))
		return NULL;
	*number = (int64_t)strtoull(text, &end, 0);
	return end;
}

/* The zero register is an absent one. */
static const char *parse_register(const char *text, int *reg)
{
	char name[8] = "";
	size_t length;

	text += strspn(text, " ");
	length = strcspn(text, ",]");
	if (length >= sizeof name)
		return NULL;
	memcpy(name, text, length);
	*reg = arch_register_number(name);
	return *reg >= 0 || strcmp(name, "xzr") == 0 || strcmp(name, "wzr") == 0 ? text + length : NULL;
}

/* The base register holds the symbol's page, so the symbol alone gives the address. */
static const char *parse_symbol(const char *text, struct operand *operand)
{
	size_t length = strcspn(text, "+-]");

	if (!length || length >= sizeof operand->symbol)
		return NULL;
	memcpy(operand->symbol, text, length);
	operand->base = -1;
	return text[length] == ']' ? text + length : parse_number(text + length, &operand->offset);
}

/* x1, or x1, lsl 3; or w1, sxtw, with or without a shift. */
static const char *parse_index(const char *text, struct operand *operand)
{
	bool is_whole = skip(text, "x");
	const char *rest;
	int64_t shift = 0;

	text = parse_register(text, &operand->index);
	if (!text || *text != ',')
		return is_whole ? text : NULL;
	if (!is_whole)
		operand->index_form = skip(text + 1, "sxtw") ? INDEX_SIGNED_32 : INDEX_UNSIGNED_32;
	text = skip(text + 1, is_whole ? "lsl" : operand->index_form == INDEX_SIGNED_32 ? "sxtw" : "uxtw");
	rest = text && (is_whole || *text != ']') ? parse_number(text, &shift) : text;
	if (shift < 0 || shift > 4)
		return NULL;
	operand->scale = 1 << shift;
	return rest;
}

static const char *parse_displacement(const char *text, struct operand *operand)
{
	const char *rest = skip(text + strspn(text, " #"), ":lo12:");

	if (rest)
		return parse_symbol(rest, operand);
	rest = skip(text + strspn(text, " #"), ":tprel_lo12");
	if (rest && strchr(rest, ':')) {
		operand->per_thread = true;
		operand->symbol_use = SYMBOL_FROM_THREAD_POINTER;
		return parse_symbol(strchr(rest, ':') + 1, operand);
	}
	rest = parse_number(text, &operand->offset);
	return rest ? rest : parse_index(text, operand);
}

bool arch_parse_operand(const char *text, struct operand *operand)
{
	const char *rest;

	*operand = (struct operand){.base = -1, .index = -1, .scale = 1, .memory = *text == '['};
	if (!operand->memory) {
		rest = parse_number(text, &operand->offset);
		rest = rest ? rest : parse_register(text, &operand->base);
		return rest && !*rest;
	}
	rest = parse_register(text + 1, &operand->base);
	if (rest && *rest == ',')
		rest = parse_displacement(rest + 1, operand);
	return rest && strcmp(rest, "]") == 0;
}

/* Two words for the loader come first. */
int64_t arch_program_tls_offset(const Elf64_Phdr *tls)
{
	return (int64_t)align_up(2 * sizeof(uintptr_t), MAX(tls->p_align, 1));
}
