/*
 * The detach protocol of src/core/thread.c, on processors that buffer stores.
 *
 * A hit has no barrier of its own. Its stores wait in a buffer, which drains at any time and, as on Arm and Power, in
 * any order between locations. Its load of the hooks may so pass its store of the mark. membarrier() drains every
 * thread's buffer, each at some moment before the call returns. Loads are not reordered with each other here.
 *
 * -DNO_FIRST_BARRIER and -DNO_SECOND_BARRIER each take one membarrier() out, and must make the model fail.
 */
#define THREADS 2
#define HITS 2

bool linked = true;
bool detached; /* probe_detach() has returned, so the hook and the handler's data may be freed */
byte tag = 1;
byte mark[THREADS];

chan marks[THREADS] = [2 * HITS] of { byte }; /* buffered stores to the mark */
byte writes[THREADS];			      /* how many of the handlers' stores are buffered */

inline drain_mark(thread)
{
	marks[thread]?mark[thread]
}

inline drain_write(thread)
{
	writes[thread]--;
	assert(!detached)
}

active [THREADS] proctype hits()
{
	byte hit;

	for (hit : 1 .. HITS) {
		marks[_pid]!tag;
		if
		:: linked ->
			assert(!detached);
			writes[_pid]++
		:: else
		fi;
		marks[_pid]!0
	}
}

active [THREADS] proctype buffer()
{
end:	do
	:: atomic { nempty(marks[_pid - THREADS]) -> drain_mark(_pid - THREADS) }
	:: atomic { writes[_pid - THREADS] -> drain_write(_pid - THREADS) }
	od
}

inline membarrier()
{
	for (thread : 0 .. THREADS - 1) {
		atomic {
			do
			:: nempty(marks[thread]) -> drain_mark(thread)
			:: writes[thread] -> drain_write(thread)
			:: empty(marks[thread]) && !writes[thread] -> break
			od
		}
	}
}

active proctype detach()
{
	byte thread, seen;

	linked = false;
	tag++;
#ifndef NO_FIRST_BARRIER
	membarrier();
#endif
	for (thread : 0 .. THREADS - 1) {
		seen = mark[thread];
		/* A long wait gives the site a new tag again. */
		if
		:: seen == tag -> tag++
		:: true
		fi;
		seen == 0 || mark[thread] != seen
	}
#ifndef NO_SECOND_BARRIER
	membarrier();
#endif
	detached = true
}
