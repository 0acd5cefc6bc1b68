/*
 * USDT arguments in AT&T syntax: $5, %eax, -8(%rbp), table(,%rax,8), counter+4(%rip), %fs:local@tpoff. And in Intel's:
 * 5, eax, DWORD PTR -8[rbp], qword ptr [rip + counter], OFFSET FLAT:table, [rip + offset counter].
 */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "arch/arch.h"
#include "base/util.h"

#define WORD_ENDS "+-*,()[] @"

static bool take(const char **text, const char *word)
{
	const char *at = *text + strspn(*text, " ");

	if (strncasecmp(at, word, strlen(word)) != 0)
		return false;
	*text = at + strlen(word);
	return true;
}

/* Returns its number, or -1 and takes nothing. */
static int take_register(const char **text, struct operand *operand)
{
	size_t length = strcspn(*text, WORD_ENDS);
	bool is_high_byte = length == 2 && (*text)[1] == 'h';
	char name[8] = "";
	int reg;

	if (length >= sizeof name)
		return -1;
	memcpy(name, *text, length);
	/* That is our own name for rip, so here it is a variable. */
	if (strcmp(name, "pc") == 0)
		return -1;
	if (is_high_byte)
		name[1] = 'x';
	reg = arch_register_number(name);
	if (reg < 0)
		return -1;
	operand->shift = is_high_byte ? 8 : 0;
	*text += length;
	return reg;
}

static bool take_symbol(const char **text, struct operand *operand)
{
	size_t length = strcspn(*text, WORD_ENDS);

	if (!length || length >= sizeof operand->symbol || operand->symbol[0])
		return false;
	memcpy(operand->symbol, *text, length);
	*text += length;
	return true;
}

static bool take_scaled_register(const char **text, struct operand *operand, int reg, uint64_t scale)
{
	if (take(text, "*"))
		scale = strtoull(*text, (char **)text, 0);
	if (!scale && operand->base < 0) {
		operand->base = reg;
		return true;
	}
	if (operand->index >= 0 || scale > 8)
		return false;
	operand->index = reg;
	operand->scale = scale ? scale : 1;
	return true;
}

/* It says that a symbol follows. A variable may have that name too, as in [offset + 4]. */
static bool take_offset_word(const char **text)
{
	const char *at = *text;

	if (!take(&at, "offset ") || strchr(WORD_ENDS, *at))
		return false;
	take(&at, "flat:");
	*text = at;
	return true;
}

/* A number, a symbol, or in Intel's syntax a register. */
static bool take_term(const char **text, struct operand *operand, bool is_negative, bool is_intel)
{
	uint64_t number;
	int reg;

	if (is_intel && take_offset_word(text))
		return !is_negative && take_symbol(text, operand);
	*text += strspn(*text, " ");
	if (!isdigit((unsigned char)**text)) {
		reg = is_intel ? take_register(text, operand) : -1;
		return !is_negative &&
		       (reg < 0 ? take_symbol(text, operand) : take_scaled_register(text, operand, reg, 0));
	}
	number = strtoull(*text, (char **)text, 0);
	if (is_intel && take(text, "*")) {
		reg = take_register(text, operand);
		return reg >= 0 && take_scaled_register(text, operand, reg, number);
	}
	operand->offset = (int64_t)((uint64_t)operand->offset + (is_negative ? -number : number));
	return true;
}

/* Intel's brackets only add. */
static bool take_sum(const char **text, struct operand *operand, bool is_intel)
{
	for (;;) {
		*text += strspn(*text, is_intel ? "+ []" : "+");
		if (!**text || **text == '(')
			return true;
		if (!take_term(text, operand, take(text, "-"), is_intel))
			return false;
		if (take(text, "@tpoff"))
			operand->symbol_use = SYMBOL_FROM_THREAD_POINTER;
		else if (take(text, "@dtpoff"))
			operand->symbol_use = SYMBOL_IN_THREAD_BLOCK;
	}
}

/* (BASE,INDEX,SCALE), of which any may be missing. */
static bool take_parentheses(const char **text, struct operand *operand)
{
	if (!take(text, "("))
		return true;
	if (take(text, "%") && (operand->base = take_register(text, operand)) < 0)
		return false;
	if (take(text, ",%") && (operand->index = take_register(text, operand)) < 0)
		return false;
	if (take(text, ","))
		operand->scale = strtoul(*text, (char **)text, 10);
	return take(text, ")");
}

static bool parse_att(const char *text, struct operand *operand)
{
	operand->per_thread = take(&text, "%fs:");
	if (take(&text, "%")) {
		operand->base = take_register(&text, operand);
		return operand->base >= 0 && !*text;
	}
	operand->memory = !take(&text, "$");
	return *text && take_sum(&text, operand, false) && (!operand->memory || take_parentheses(&text, operand)) &&
	       !*text;
}

static bool parse_intel(const char *text, struct operand *operand)
{
	const char *after_size = strcasestr(text, " ptr ");

	operand->memory = after_size || strchr(text, '[');
	if (after_size)
		text = after_size + strlen(" ptr ");
	operand->per_thread = take(&text, "fs:");
	take(&text, "ds:");
	return *text && take_sum(&text, operand, true) && !*text;
}

/* A number by itself is taken for Intel's constant, and not for AT&T's address. */
static bool is_intel(const char *text)
{
	struct operand unused;
	char *after_number;

	strtoull(text, &after_number, 0);
	return strpbrk(text, " [") || !*after_number || (take_register(&text, &unused) >= 0 && !*text);
}

bool arch_parse_operand(const char *text, struct operand *operand)
{
	*operand = (struct operand){.base = -1, .index = -1, .scale = 1};
	if (!(is_intel(text) ? parse_intel(text, operand) : parse_att(text, operand)))
		return false;
	/* The symbol gives the address by itself. */
	if (operand->base == REGISTER_PC)
		operand->base = -1;
	return true;
}

/* The data ends at the thread pointer. */
int64_t arch_program_tls_offset(const Elf64_Phdr *tls)
{
	uint64_t alignment = MAX(tls->p_align, 1), before = tls->p_vaddr % alignment;

	return (int64_t)(before - align_up(tls->p_memsz + before, alignment));
}
