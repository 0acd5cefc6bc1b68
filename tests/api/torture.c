/* Attaches and detaches at random under eight busy threads. TORTURE_CYCLES says how often. */
#include <pthread.h>
#include <sched.h>

#include "many.h"

#define THREADS 8
#define AT_ONCE 6

static volatile int stop;

static void *hammer(void *seed)
{
	for (long n = (long)seed; !stop; n++) {
		assert_true(many_work(n * 7 % MANY, n));
		if (n % 4096 == 0)
			sched_yield();
	}
	return NULL;
}

static struct slot {
	struct probe *probe;
	volatile int attached;
} slots[AT_ONCE];

static long hits, strays;

static void light(struct probe_hit *hit, void *slot)
{
	__atomic_fetch_add(((struct slot *)slot)->attached ? &hits : &strays, 1, __ATOMIC_RELAXED);
}

static void full(struct probe_hit *hit, void *slot)
{
	if (probe_errno(hit) >= 0)
		light(hit, slot);
}

static void cycle(unsigned *seed)
{
	static probe_handler *const kinds[] = {NULL, light, full};
	struct slot *slot = &slots[rand_r(seed) % AT_ONCE];

	if (slot->probe)
		detach(slot->probe);
	slot->attached = 0;
	sched_yield();
	slot->attached = 1;
	slot->probe =
		attach_at(many[rand_r(seed) % MANY], handlers(kinds[rand_r(seed) % 3], kinds[rand_r(seed) % 3], slot));
}

TEST(random_probes_come_and_go_with_flat_memory)
{
	const char *asked = getenv("TORTURE_CYCLES");
	long cycles = asked ? strtol(asked, NULL, 10) : is_emulated() ? 200 : 3000, halfway = 0;
	pthread_t threads[THREADS];
	unsigned seed = 1;

	alarm(240 + cycles / 50);
	for (long i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, hammer, (void *)i);
	for (long i = 0; i < cycles; i++) {
		cycle(&seed);
		halfway = i == cycles / 2 ? status_kb("RssAnon") : halfway;
	}
	printf("%ld cycles, %ld hits, %ld kB halfway, %ld kB at the end\n", cycles, hits, halfway,
	       status_kb("RssAnon"));
	fflush(stdout);
	/* The emulator's own memory grows with each translation. */
	assert_true(is_emulated() || status_kb("RssAnon") - halfway < 256);
	stop = 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_true(hits > cycles);
	assert_int_equal(strays, 0);
}
