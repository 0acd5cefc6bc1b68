/* Uses each part of the interface of 1.0. With an argument it only makes calls, for the command to see. */
#include <errno.h>
#include <fcntl.h>
#include <probe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPAQUE __attribute__((noinline, optimize("no-ipa-cp", "no-ipa-sra", "no-ipa-ra")))

struct item {
	int id;
	const char *label;
};

static volatile long sink;

OPAQUE long weigh(const char *name, long size, const struct item *item)
{
	sink = item->id + item->label[0];
	return size > 100 ? -1 : size + name[0];
}

OPAQUE long ninth(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
	return sink = a + b + c + d + e + f + g + h + i;
}

OPAQUE double halve(double value)
{
	sink++;
	return value / 2;
}

OPAQUE long serve(long size)
{
	struct item item = {(int)size, "label"};

	return sink = weigh(size % 2 ? "odd" : "even", size, &item) + 1;
}

static int make_calls(void)
{
	long total = 0;

	for (long size = 99; size < 103; size++)
		total += serve(size);
	printf("%ld %.2f %d\n", total, halve(5), open("/nonexistent", O_RDONLY) < 0 ? errno : 0);
	return 3;
}

static struct probe *attach(const char *target, struct probe_opts opts)
{
	struct probe *probe;

	if (probe_attach(target, &opts, &probe)) {
		puts(probe_last_error());
		exit(1);
	}
	return probe;
}

static void *caller;

static void keep_size(struct probe_hit *hit, void *data)
{
	struct probe_site site = {.size = sizeof site};
	void *frames[8];

	(void)data;
	*(uint64_t *)probe_call_data(hit) = probe_arg(hit, 1);
	probe_hit_site(hit, &site);
	caller = probe_caller(hit);
	printf("%s has frames: %d\n", site.name, probe_backtrace(hit, frames, 8) > 2);
}

static void add_size(struct probe_hit *hit, void *data)
{
	(void)data;
	probe_set_retval(hit, probe_retval(hit) + *(uint64_t *)probe_call_data(hit));
}

static void change_arguments(struct probe_hit *hit, void *data)
{
	(void)data;
	probe_set_arg(hit, 0, 100);
	probe_set_arg(hit, 8, probe_arg(hit, 8) * 1000);
}

static void triple(struct probe_hit *hit, void *data)
{
	(void)data;
	probe_set_float_arg(hit, 0, sizeof(double), 3 * probe_float_arg(hit, 0, sizeof(double)));
}

static void refuse(struct probe_hit *hit, void *data)
{
	(void)data;
	probe_set_errno(hit, EPERM);
	probe_skip(hit, (uint64_t)-1);
}

static long (*original_serve)(long);

static long serve_twice(long size)
{
	return 2 * original_serve(size);
}

static void use_handlers(void)
{
	struct probe *probe =
		attach("weigh", (struct probe_opts)PROBE_OPTS(.on_entry = keep_size, .on_return = add_size,
							      .call_data_size = sizeof(uint64_t)));
	char name[64] = "";
	int result;

	printf("call data: %ld\n", serve(2));
	probe_detach(probe);
	probe_symbolize(caller, name, sizeof name);
	printf("caller: %.*s\n", (int)strcspn(name, "+"), name);
	attach("ninth", (struct probe_opts)PROBE_OPTS(.on_entry = change_arguments));
	printf("arguments: %ld\n", ninth(1, 2, 3, 4, 5, 6, 7, 8, 9));
	attach("halve", (struct probe_opts)PROBE_OPTS(.on_entry = triple, .flags = PROBE_FORCE_TRAP));
	printf("floats: %.2f\n", halve(5));
	attach("libc:dup", (struct probe_opts)PROBE_OPTS(.on_entry = refuse));
	result = dup(1);
	printf("skipped: %d %d\n", result, errno);
}

static void count_and_replace(void)
{
	struct probe *probe = attach("wei*", (struct probe_opts)PROBE_OPTS(.flags = PROBE_DISABLED));
	struct probe_info info = {.size = sizeof info};
	struct probe_site site = {.size = sizeof site};

	serve(1);
	probe_enable(probe);
	serve(1);
	probe_mute();
	serve(1);
	probe_unmute();
	probe_get_info(probe, &info);
	probe_get_site(probe, 0, &site);
	printf("counted: %zu site, %d hit, at %s by method %u\n", info.sites, (int)info.hits, site.name, site.method);
	if (!probe_replace("serve", serve_twice, (void **)&original_serve, &probe))
		printf("replaced: %ld\n", serve(2));
}

int main(int count, char **arguments)
{
	(void)arguments;
	if (count > 1)
		return make_calls();
	use_handlers();
	count_and_replace();
	return 0;
}
