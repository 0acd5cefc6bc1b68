#include "report/session.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/clock.h"

#define DATA_BYTES_MAX (UINT64_C(1) << 30)
#define LANES_MIN 8

struct geometry session_geometry(void)
{
	struct geometry geometry = {LANES_MAX, DATA_BYTES_MAX};
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	getrlimit(RLIMIT_AS, &limit);
	while (geometry.lanes > LANES_MIN && session_size(geometry) > limit.rlim_cur / 8) {
		geometry.lanes /= 2;
		geometry.data_bytes /= 2;
	}
	return geometry;
}

size_t session_size(struct geometry geometry)
{
	return sizeof(struct shared) + geometry.data_bytes + geometry.lanes * LANE_BYTES;
}

/*
 * With no name in any directory, it is private to the user and leaves nothing behind. Sealed, it cannot shrink under
 * us.
 */
int session_file(struct geometry geometry)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
	int fd, error;

	getrlimit(RLIMIT_FSIZE, &limit);
	if (limit.rlim_cur < session_size(geometry))
		return -EFBIG;
	fd = memfd_create(SESSION_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0 && fchmod(fd, 0600) == 0 && ftruncate(fd, (off_t)session_size(geometry)) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		return fd;
	error = -errno;
	if (fd >= 0)
		close(fd);
	return error;
}

int session_map(struct session *session, struct geometry geometry, int fd, void *place)
{
	int flags = (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | MAP_NORESERVE | (place ? MAP_FIXED : 0);
	static uint64_t used;
	void *memory = mmap(place ? place : far_address(&used, 1, session_size(geometry)), session_size(geometry),
			    PROT_READ | PROT_WRITE, flags, fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	madvise(memory, session_size(geometry), MADV_DONTDUMP);
	madvise(memory, session_size(geometry), MADV_NOHUGEPAGE);
	*session = (struct session){.shared = memory, .geometry = geometry};
	return 0;
}

static struct shared *attach_segment(int id)
{
	static uint64_t used;
	void *memory = shmat(id, far_address(&used, 2, 0), 0);

	if ((intptr_t)memory == -1)
		memory = shmat(id, NULL, 0);
	return (intptr_t)memory == -1 ? NULL : memory;
}

/* Linux lets others attach a segment that is marked for removal, so it goes with its last user. */
int session_segment(struct session *session, struct geometry geometry)
{
	int id = shmget(IPC_PRIVATE, session_size(geometry), 0600 | SHM_NORESERVE), error;

	*session = (struct session){.shared = id < 0 ? NULL : attach_segment(id), .geometry = geometry};
	error = -errno;
	if (id >= 0)
		shmctl(id, IPC_RMID, NULL);
	return session->shared ? id : error;
}

static void take_clock(struct session *session)
{
	session->ns_per_tick = session->shared->ns_per_tick;
	session->start_ticks = session->shared->start_ticks;
}

int session_join_segment(struct session *session, int id, uint64_t token)
{
	struct shared *shared = attach_segment(id);

	if (!shared || shared->magic != SESSION_MAGIC || shared->token != token) {
		shmdt(shared);
		return -EINVAL;
	}
	*session = (struct session){.shared = shared, .geometry = shared->geometry};
	madvise(shared, session_size(session->geometry), MADV_DONTDUMP);
	take_clock(session);
	return 0;
}

bool session_offer(struct session *session, const struct options *options)
{
	struct shared *shared = session->shared;
	bool timed = options->mode == LATENCY || options->mode == TRACE || options->mode == RECORD || options->filter;

	shared->magic = SESSION_MAGIC;
	if (getrandom(&shared->token, sizeof shared->token, GRND_NONBLOCK) < 0)
		shared->token = clock_ns();
	shared->geometry = session->geometry;
	shared->ns_per_tick = session->ns_per_tick = timed ? clock_calibrate() : 1;
	shared->start_ticks = session->start_ticks = arch_ticks();
	shared->never_wait = options->pid;
	shared->words = session_add_string(session, options->words.data, options->words.size);
	shared->words_size = options->words.size;
	STORE(shared->state, SESSION_OFFERED);
	return shared->words;
}

int session_join(struct session *session, int fd, uint64_t token, void *place)
{
	struct head {
		uint64_t magic, token;
		struct geometry geometry;
	} head;
	struct stat status;
	int error;

	_Static_assert(offsetof(struct head, geometry) == offsetof(struct shared, geometry), "the start of a session");
	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || pread(fd, &head, sizeof head, 0) != sizeof head ||
	    head.magic != SESSION_MAGIC || (token && head.token != token) ||
	    (size_t)status.st_size != session_size(head.geometry))
		return -EINVAL;
	error = session_map(session, head.geometry, fd, place);
	if (!error)
		take_clock(session);
	return error;
}

uint32_t session_add_string(struct session *session, const char *text, size_t size)
{
	uint64_t offset = ADD(session->shared->names_used, size + 1) + 1;

	if (offset > NAMES_BYTES || size >= NAMES_BYTES - offset)
		return 0;
	memcpy(session->shared->names + offset, text, size);
	return offset;
}

static bool holds(const struct shared *shared, uint32_t offset, const char *text)
{
	return offset < NAMES_BYTES && strncmp(shared->names + offset, text, NAMES_BYTES - offset) == 0;
}

/* A module's functions come one after another, and share its strings. */
static uint32_t add_like(struct session *session, uint32_t before, const char *text)
{
	return holds(session->shared, before, text) ? before : session_add_string(session, text, strlen(text));
}

static int find_function(const struct shared *shared, uint32_t first, const struct probe_site *site)
{
	for (uint32_t link = first, steps = 0; link && link <= FUNCTIONS_MAX && steps < FUNCTIONS_MAX; steps++) {
		const struct shared_function *function = &shared->functions[link - 1];

		if (function->address == site->module_address && holds(shared, function->path, site->path))
			return (int)link - 1;
		link = function->next;
	}
	return -1;
}

int session_function(struct session *session, const struct probe_site *site)
{
	struct shared *shared = session->shared;
	uint32_t *bucket = &shared->function_buckets[site->module_address / 64 % BUCKETS], first = LOAD(*bucket), index;
	int found = find_function(shared, first, site);
	struct shared_function *function, *before;

	if (found >= 0 || LOAD(shared->function_count) >= FUNCTIONS_MAX ||
	    (index = ADD(shared->function_count, 1)) >= FUNCTIONS_MAX)
		return found;
	function = &shared->functions[index];
	before = function - (index > 0);
	function->address = site->module_address;
	function->module = add_like(session, before->module, site->module);
	function->path = add_like(session, before->path, site->path);
	STORE(function->name, session_add_string(session, site->name, strlen(site->name)));
	if (!function->name)
		return -1;
	/* If another process adds the same function first, this entry is never ready. */
	for (function->next = first; !SWAP_IF(*bucket, &function->next, index + 1);)
		if ((found = find_function(shared, function->next, site)) >= 0)
			return found;
	STORE(function->ready, true);
	return (int)index;
}

const char *session_string(const struct session *session, uint32_t offset, char text[STRING_SIZE])
{
	size_t size = 0;

	while (offset + size < NAMES_BYTES && size < STRING_SIZE - 1 &&
	       (text[size] = ((volatile char *)session->shared->names)[offset + size]))
		size++;
	text[size] = 0;
	return text;
}

uint32_t session_function_count(const struct session *session)
{
	uint32_t count = LOAD(session->shared->function_count);

	return MIN(count, FUNCTIONS_MAX);
}

uint32_t session_lane_count(const struct session *session)
{
	uint32_t count = LOAD(session->shared->lanes_used);

	return MIN(count, session->geometry.lanes);
}
