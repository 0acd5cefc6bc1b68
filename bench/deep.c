/*
 * `deep N` calls work() N times, with 30 frames on the stack. `deep N LIBRARY` does so in a library built of this file.
 * With ALLOCATES, each call takes a block from the heap and frees it.
 */
#include <dlfcn.h>
#include <stdlib.h>

#define EXPORTED __attribute__((noinline, weak, visibility("default")))
#define KEEP(value) __asm__ volatile("" : "+r"(value) : : "memory")

EXPORTED long work(long key)
{
#ifdef ALLOCATES
	void *block = malloc(16 + key % 64);

	__asm__ volatile("" : : "r"(block) : "memory");
	free(block);
#endif
	return key * 1234567;
}

EXPORTED void loop(long calls)
{
	for (long i = 0; i < calls; i++)
		work(i);
}

/* Each level is a function of its own, so each frame has its own unwind rule. */
#define LEVEL(name, next)              \
	EXPORTED void name(long calls) \
	{                              \
		next(calls);           \
		KEEP(calls);           \
	}
#define FOUR(name, next) LEVEL(name##c, next) LEVEL(name##b, name##c) LEVEL(name##a, name##b) LEVEL(name, name##a)

FOUR(level6, loop)
FOUR(level5, level6)
FOUR(level4, level5)
FOUR(level3, level4)
FOUR(level2, level3)
FOUR(level1, level2)

int main(int argc, char **argv)
{
	void *library = argc > 2 ? dlopen(argv[2], RTLD_NOW) : NULL;
	void (*start)(long) = library ? (void (*)(long))dlsym(library, "level1") : level1;

	if (argc < 2 || (argc > 2 && !library))
		return 1;
	start(strtol(argv[1], NULL, 10));
	return 0;
}
