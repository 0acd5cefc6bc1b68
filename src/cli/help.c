#include "cli/help.h"

#include <stdio.h>

#include "query/flags.h"

#define OPTION_WIDTH 26

static const char targets_help[] =
	"Targets:  malloc   libc:malloc   /path/app:parse   parse+0x1c   app:0x4a10   'sqlite3_*'   '*:*alloc'\n"
	"          realpath@GLIBC_2.2.5   ns::Class::method   usdt:python:gc__start   parser.c:120\n"
	"Specs:    'TARGET(name:TYPE, name:TYPE=SOURCE, ...) -> TYPE', where the types are not known\n"
	"          types    s8..s64 u8..u64 x8..x64 f32 f64 ptr str buf[N] buf[name] buf[retval] void\n"
	"          sources  argN   %register   name   [SOURCE+OFFSET]\n";

void print_help(void)
{
	fputs("Usage: probe SUBCOMMAND TARGET... [OPTION...] -- COMMAND [ARG...]\n"
	      "       probe SUBCOMMAND TARGET... [OPTION...] -p PID... [--children]\n"
	      "Probes the functions of an unmodified program, without root.\n\n",
	      stdout);
	for (enum mode mode = 0; mode < MODES; mode++)
		printf("  %-8s %s\n", subcommands[mode].name, subcommands[mode].summary);
	printf("\n%s\nExamples:\n", targets_help);
	for (enum mode mode = 0; mode < MODES; mode++)
		printf("  %s\n", subcommands[mode].example);
	puts("\n`probe SUBCOMMAND --help` lists its options, and `probe --version` gives the version.\n"
	     "The exit status is the command's, or 125 if probe itself fails. See probe(1).");
}

static void print_formats(uint64_t formats)
{
	for (enum format format = 0; format < FORMATS; format++)
		if (formats & BIT(format))
			printf("%s%s", format_names[format], formats >> format > 1 ? ", " : "");
}

static void print_option(const struct subcommand *subcommand, enum flag flag)
{
	const struct flag_words *words = &flags[flag];
	int width = printf("  %2s%c %s%c%s", words->letter, *words->letter ? ',' : ' ', words->name,
			   words->is_optional ? '=' : ' ', words->value);

	printf("%*s%s", OPTION_WIDTH + 1 - width, "", words->help);
	if (flag == FLAG_FORMAT)
		print_formats(subcommand->formats);
	putchar('\n');
}

void print_subcommand_help(const struct subcommand *subcommand)
{
	static const char *const operands[OPERAND_KINDS] = {
		[TAKES_TARGETS] = " TARGET...",
		[TAKES_HANDLERS] = " HANDLERS.so",
		[TAKES_RECORDING] = " RECORDING",
	};

	printf("Usage: probe %s%s [OPTION...]%s\n%s: %s\n\n", subcommand->name, operands[subcommand->operands] ?: "",
	       subcommand->flags & BIT(FLAG_PID) ? " (-- COMMAND [ARG...] | -p PID...)" : "", subcommand->name,
	       subcommand->summary);
	for (enum flag flag = 0; flag < FLAGS; flag++)
		if (subcommand->flags & BIT(flag))
			print_option(subcommand, flag);
	if (subcommand->operands == TAKES_TARGETS)
		printf("\n%s", targets_help);
	printf("\nExample:  %s\n", subcommand->example);
}
