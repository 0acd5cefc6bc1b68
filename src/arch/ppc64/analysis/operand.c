/* USDT arguments as Power assemblers spell them: 9 or %r9 for a register, i5 for a constant, -8(31), and 9,10. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "arch/arch.h"
#include "base/util.h"

/* As the base of an address, 0 means no register. */
static const char *parse_register(const char *text, int *reg, bool is_base)
{
	char name[8], *end;
	long n;

	text += *text == '%';
	text += *text == 'r';
	n = strtol(text, &end, 10);
	if (!isdigit((unsigned char)*text) || n > 31)
		return NULL;
	snprintf(name, sizeof name, "r%u", (uint8_t)n);
	*reg = is_base && !n ? -1 : arch_register_number(name);
	return end;
}

static const char *parse_number(const char *text, int64_t *value)
{
	char *end;

	*value = (int64_t)strtoull(text, &end, 0);
	return isdigit((unsigned char)text[*text == '-']) ? end : NULL;
}

/* counter+4@toc@l(9) or local@tprel@l(9). The register holds the rest of the address, so the symbol alone gives it. */
static bool parse_symbol(const char *text, struct operand *operand)
{
	size_t length = strcspn(text, "+-@");
	const char *offset = text + strcspn(text, "+-");

	if (!length || length >= sizeof operand->symbol)
		return false;
	memcpy(operand->symbol, text, length);
	operand->per_thread = strstr(text, "@tprel");
	operand->symbol_use = operand->per_thread ? SYMBOL_FROM_THREAD_POINTER : SYMBOL_ADDRESS;
	return (operand->per_thread || strstr(text, "@toc@l")) && !strstr(text, "@got") &&
	       (!*offset || parse_number(offset + (*offset == '+'), &operand->offset));
}

bool arch_parse_operand(const char *text, struct operand *operand)
{
	*operand = (struct operand){.base = -1, .index = -1, .scale = 1, .memory = strpbrk(text, "(,")};
	if (strchr(text, '@') && strchr(text, '('))
		return parse_symbol(text, operand);
	if (*text == 'i' && !operand->memory) {
		text = parse_number(text + 1, &operand->offset);
	} else if (strchr(text, '(')) {
		text = parse_number(text, &operand->offset);
		text = text && *text == '(' ? parse_register(text + 1, &operand->base, true) : NULL;
		text = text && *text == ')' ? text + 1 : NULL;
	} else {
		text = parse_register(text, &operand->base, operand->memory);
		if (text && *text == ',')
			text = parse_register(text + 1, &operand->index, false);
	}
	return text && !*text;
}

/* The thread pointer lies this far into the data, so that signed 16-bit offsets reach more of it. */
int64_t arch_program_tls_offset(const Elf64_Phdr *tls)
{
	(void)tls;
	return -0x7000;
}
