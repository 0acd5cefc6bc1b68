/* A cheap system call: unprobed, and with an empty probe by branch, by trap and by the kernel. */
#include <stdio.h>
#include <unistd.h>

#include "rows.h"

#define ASKS_FOR_PARENT(name)         \
	MEASURED void name(void)      \
	{                             \
		getppid();            \
		__asm__ volatile(""); \
	}

ASKS_FOR_PARENT(unprobed)
ASKS_FOR_PARENT(by_branch)
ASKS_FOR_PARENT(by_trap)
ASKS_FOR_PARENT(by_kernel)

int main(void)
{
	struct row rows[] = {
		{"unprobed", unprobed, NOBODY},
		{"branch", by_branch, MINIMAL, true},
		{"trap", by_trap, TRAP, true},
		{"kernel", by_kernel, KERNEL, true},
	};

	rows_measure(rows, sizeof rows / sizeof *rows, 3000, 1000);
	puts("getppid     ns a call      added");
	for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
		if (row->ns > 0)
			printf("%-10s %10.1f %+10.1f\n", row->name, row->ns, row->ns - rows[0].ns);
		else
			printf("%-10s    not run: it needs privileges\n", row->name);
	}
	return 0;
}
