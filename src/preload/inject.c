/* Fails or delays the calls that --when and --chance pick. */
#include "preload/lanes.h"

/* splitmix64, so that the same seed fails the same calls. */
static double random_fraction(uint64_t seed, uint64_t number)
{
	uint64_t mixed = seed * UINT64_C(0xd1342543de82ef95) + number * UINT64_C(0x9e3779b97f4a7c15);

	mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
	return (double)((mixed ^ mixed >> 31) >> 11) / (double)(UINT64_C(1) << 53);
}

static bool is_picked(const struct injection *injection, uint64_t number)
{
	if (injection->when && (injection->from_then_on ? number < injection->when : number != injection->when))
		return false;
	return injection->chance == 0 || random_fraction(injection->seed, number) < injection->chance;
}

void inject(struct probe_hit *hit, const struct point *point)
{
	const struct options *options = &point->collector->options;
	const struct injection *injection = &options->injection;
	const struct field *result = &VEC_AT(&options->specs, struct spec, point->spec)->fields[RESULT];
	struct shared_function *function = &point->collector->session.shared->functions[point->function];

	/* Only at a function's entry is there a caller to return to. */
	if (!is_picked(injection, ADD(function->calls, 1) + 1) || (injection->returns && !probe_caller(hit)))
		return;
	ADD(function->injected, 1);
	if (injection->delay_ns)
		nap(injection->delay_ns);
	if (injection->returns && result->kind == KIND_FLOAT)
		probe_set_float_retval(hit, result->size, (double)(int64_t)injection->value);
	if (injection->returns)
		probe_skip(hit, injection->value);
	if (injection->error_number)
		probe_set_errno(hit, injection->error_number);
}
