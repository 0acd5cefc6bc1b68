#include "session/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "query/complaint.h"
#include "session/handover.h"
#include "session/process_id.h"

#define CAPACITY_MAX (UINT64_C(8) << 30)
#define CAPACITY_MIN (UINT64_C(16) << 20)
#define SEGMENT_CAPACITY (UINT64_C(1) << 30) /* a program has to attach all of a segment for a moment */
#define SEGMENT_TRIES 10000

static key_t segment_key(uint64_t token)
{
	return (key_t)(token & INT32_MAX) | 1;
}

bool is_channel_mapping(const char *path, uint64_t token)
{
	char name[SESSION_FILE_NAME_SIZE], segment[32];

	session_file_name(token, name);
	snprintf(segment, sizeof segment, "/SYSV%08x", segment_key(token));
	return (starts_with(path, "/memfd:") && starts_with(path + strlen("/memfd:"), name)) ||
	       starts_with(path, segment);
}

int open_session_file(const char *path, uint64_t token)
{
	int located = open(path, O_PATH | O_CLOEXEC);
	char own_path[64], link[64] = "";
	struct stat status;

	if (located < 0)
		return -1;
	snprintf(own_path, sizeof own_path, "/proc/self/fd/%d", located);
	if (readlink(own_path, link, sizeof link - 1) > 0 && is_channel_mapping(link, token) &&
	    fstat(located, &status) == 0 && !status.st_size && !status.st_nlink)
		return open_located(located, O_RDWR);
	close(located);
	return -1;
}

static uint64_t limit_of(int resource)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

/* Under a limit on our address space, there must be room for more channels. */
static uint64_t fitting_capacity(uint64_t capacity)
{
	while (capacity > CAPACITY_MIN && capacity > limit_of(RLIMIT_AS) / 16)
		capacity /= 2;
	return capacity;
}

static void keep_mapping(struct channel *channel, void *memory, uint64_t capacity)
{
	madvise(memory, capacity, MADV_DONTDUMP);
	madvise(memory, capacity, MADV_DONTFORK);
	channel->header = memory;
	channel->capacity = capacity;
}

static bool map_file(struct channel *channel, uint64_t capacity)
{
	void *memory = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, channel->fd, 0);

	if (memory == MAP_FAILED)
		return false;
	keep_mapping(channel, memory, capacity);
	channel->inode = descriptor_id(channel->fd).inode;
	return true;
}

/* The process made the file, so it is used only if it is an empty memory file. Sealed, it cannot shrink under us. */
static bool take_file(struct channel *channel, const char *path, uint64_t token)
{
	uint64_t capacity = fitting_capacity(CAPACITY_MAX);

	if (limit_of(RLIMIT_FSIZE) < capacity)
		return false;
	channel->fd = open_session_file(path, token);
	if (channel->fd < 0)
		return false;
	fchmod(channel->fd, 0600);
	while (!map_file(channel, capacity) && capacity > CAPACITY_MIN)
		capacity /= 2;
	if (channel->header && ftruncate(channel->fd, (off_t)capacity) == 0 &&
	    fcntl(channel->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
	    lseek(channel->fd, 0, SEEK_END) == (off_t)capacity)
		return true;
	channel_close(channel);
	return false;
}

static bool map_segment(struct channel *channel, int segment)
{
	void *memory = shmat(segment, NULL, 0);
	struct shmid_ds status;

	if ((intptr_t)memory == -1)
		return false;
	shmctl(segment, IPC_STAT, &status);
	keep_mapping(channel, memory, status.shm_segsz);
	channel->inode = channel->segment = segment;
	return true;
}

/* Linux lets others attach a segment that is marked for removal, so it goes with its last user. Its key is free again
 * then. */
static bool make_segment(struct channel *channel, uid_t user, uint64_t token)
{
	struct shmid_ds status;
	int segment = -1;

	/* Another of our threads may have the key for a moment. */
	for (int tries = 0; segment < 0 && tries < SEGMENT_TRIES; tries++) {
		segment = shmget(segment_key(token), fitting_capacity(SEGMENT_CAPACITY),
				 IPC_CREAT | IPC_EXCL | 0600 | SHM_NORESERVE);
		if (segment < 0 && errno != EEXIST)
			break;
		sched_yield();
	}
	if (segment < 0)
		return false;
	if (map_segment(channel, segment) && user != geteuid() && shmctl(segment, IPC_STAT, &status) == 0) {
		status.shm_perm.uid = user;
		shmctl(segment, IPC_SET, &status);
	}
	shmctl(segment, IPC_RMID, NULL);
	return channel->header;
}

bool channel_create(struct channel *channel, const char *path, pid_t pid, const struct settings *settings)
{
	struct channel_header *header;

	*channel = (struct channel){.fd = -1, .segment = -1};
	if (!(path && take_file(channel, path, settings->token)) &&
	    !make_segment(channel, process_user(pid), settings->token))
		return complain("cannot make shared memory: %s", strerror(errno));
	header = channel->header;
	header->magic = CHANNEL_MAGIC;
	header->capacity = channel->capacity;
	header->settings = *settings;
	header->owner = OWNER_TO_COME;
	header->used = align_up(sizeof *header, SHARED_UNIT);
	return true;
}

bool channel_adopt(struct channel *channel, int fd, int segment)
{
	*channel = (struct channel){.fd = fd, .segment = -1};
	return (fd >= 0 ? map_file(channel, lseek(fd, 0, SEEK_END)) : map_segment(channel, segment)) ||
	       complain("cannot map shared memory: %s", strerror(errno));
}

void channel_close(struct channel *channel)
{
	if (channel->header)
		munmap(channel->header, channel->capacity);
	if (channel->fd >= 0)
		close(channel->fd);
	for (size_t i = 0; i < SEGMENTS; i++)
		free(channel->segments[i].functions);
	*channel = (struct channel){.fd = -1, .segment = -1};
}

/* Nothing shows that a segment is on its way to a program, so one that was never joined counts as used. */
bool channel_is_used(const struct channel *channel)
{
	struct flock lock = {.l_type = F_WRLCK};
	struct shmid_ds status;

	if (channel->fd >= 0)
		return fcntl(channel->fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
	return !LOAD(channel->header->joined) || shmctl(channel->segment, IPC_STAT, &status) || status.shm_nattch > 1;
}

shared_offset channel_add(struct channel *channel, const void *data, size_t size)
{
	shared_offset offset = channel_take(channel->header, channel->capacity, size);
	void *place = channel_at(channel, offset, size);

	if (place && data)
		memcpy(place, data, size);
	return place ? offset : 0;
}
