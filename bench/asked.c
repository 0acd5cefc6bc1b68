/* A plain program to ask questions of: `asked N` calls lookup() N times, with N a multiple of 16. */
#include <stdlib.h>

struct entry {
	long size;
	int kind;
};

__attribute__((noinline, weak)) long lookup(long key, const char *name, const struct entry *entry)
{
	return key * 1234567 + *name + entry->kind;
}

int main(int argc, char **argv)
{
	static const char *const names[] = {"/srv/www/index.html", "/srv/www/images/a/long/way/down.png"};
	struct entry *entries = calloc(2, sizeof *entries);

	if (!entries)
		return 1;
	entries[1].kind = 1;
	for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--)
		lookup(i % 16, names[i % 2], &entries[i % 2]);
	free(entries);
	return 0;
}
