/* USDT arguments in AT&T syntax: $5, %eax, -8(%rbp), table(,%rax,8), counter+4(%rip). */
#include <ctype.h>
#include <stdlib.h>

#include "arch/arch.h"
#include "base/util.h"

static const char *parse_register(const char *text, int *reg, uint8_t *shift)
{
	size_t length = strcspn(text, ",)");
	char name[8] = "";

	if (*text != '%' || length > sizeof name)
		return length ? NULL : text;
	memcpy(name, text + 1, length - 1);
	if (length == 3 && name[1] == 'h') {
		name[1] = 'x';
		*shift = 8;
	}
	*reg = arch_register_number(name);
	return *reg < 0 ? NULL : text + length;
}

/* A sum of numbers and at most one symbol. */
static const char *parse_sum(const char *text, struct operand *operand)
{
	while (*text && *text != '(') {
		size_t length;
		char *end;

		text += *text == '+';
		length = strcspn(text, "+-(");
		if (*text == '-' || isdigit((unsigned char)*text)) {
			operand->offset = (int64_t)((uint64_t)operand->offset + strtoull(text, &end, 0));
			length = end - text;
		} else if (length < sizeof operand->symbol && !operand->symbol[0]) {
			memcpy(operand->symbol, text, length);
		} else {
			return NULL;
		}
		if (!length)
			return NULL;
		text += length;
	}
	return text;
}

bool arch_parse_operand(const char *text, struct operand *operand)
{
	*operand = (struct operand){.base = -1, .index = -1, .scale = 1, .memory = *text != '%' && *text != '$'};
	if (*text == '%')
		text = parse_register(text, &operand->base, &operand->shift);
	else
		text = parse_sum(text + (*text == '$'), operand);
	/* In Intel's syntax, a number by itself is a constant. */
	operand->memory &= !text || *text || operand->symbol[0];
	if (!text || !operand->memory || !*text)
		return text && !*text;
	text = parse_register(text + 1, &operand->base, &operand->shift);
	if (text && *text == ',')
		text = parse_register(text + 1, &operand->index, &operand->shift);
	if (text && *text == ',' && isdigit((unsigned char)text[1])) {
		operand->scale = text[1] - '0';
		text += 2;
	}
	if (operand->base == REGISTER_PC)
		operand->base = -1;
	return text && strcmp(text, ")") == 0;
}
