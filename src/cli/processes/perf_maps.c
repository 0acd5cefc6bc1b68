#include "cli/processes/perf_maps.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash_map.h"
#include "session/stacks.h"

#define MAPS_MAX (1 << 20)
#define FILE_BYTES_MAX (1 << 30)
#define LINKS_MAX (1 << 24)
#define CODE_BYTES_MAX (64 << 20) /* of one line */
#define SPAN_BITS 12
#define START_SLACK_SECONDS 2
#define STAT_START_FIELD 22

/* One line of the file, as it bears on one span of addresses. */
struct link {
	uint64_t start;
	uint32_t size, name;
	uint32_t older; /* the next of this span, plus 1 */
};

struct perf_map {
	const struct file_rights *rights;
	uint32_t pid; /* as the process knows it */
	uid_t user;
	time_t started;
};

/* What has been read of one map. Frames come a process at a time, so only the last is kept. */
static struct {
	uint32_t file;
	ino_t inode;
	struct vec text, links;
	struct hash_map spans; /* the newest link of each, plus 1 */
} loaded;

static struct vec perf_maps;

static time_t start_of(pid_t pid)
{
	struct vec text = {0};
	const char *at = read_thread_file(pid, pid, "stat", &text) ? NULL : strrchr(text.data, ')');
	struct timespec up;
	time_t since_boot;

	for (int field = 2; at && field < STAT_START_FIELD; field++)
		at = strchr(at + 1, ' ');
	since_boot = at ? strtoll(at, NULL, 10) / sysconf(_SC_CLK_TCK) : 0;
	vec_free(&text);
	clock_gettime(CLOCK_BOOTTIME, &up);
	return time(NULL) - up.tv_sec + since_boot;
}

/* The real id comes first. */
static uid_t effective_user_of(pid_t pid)
{
	struct vec text = {0};
	const char *ids = read_thread_file(pid, pid, "status", &text) ? "" : status_field(text.data, "Uid");
	uid_t user = *ids ? strtoul(ids + strcspn(ids, "\t"), NULL, 10) : geteuid();

	vec_free(&text);
	return user;
}

uint32_t perf_map_add(struct asker *asker)
{
	pid_t pid = asker_pid(asker) ?: getpid();
	struct perf_map map = {asker_keep_rights(asker), asker->id.pid, effective_user_of(pid), start_of(pid)};
	uint32_t file = FRAME_FILE_GENERATED;

	if (map.rights && VEC_COUNT(&perf_maps, struct perf_map) < MAPS_MAX && vec_append(&perf_maps, &map, sizeof map))
		file += VEC_COUNT(&perf_maps, struct perf_map);
	return file;
}

static void unload(void)
{
	vec_free(&loaded.text);
	vec_free(&loaded.links);
	hash_map_free(&loaded.spans);
}

static bool take_number(char **at, uint64_t *number)
{
	if (!isxdigit((unsigned char)**at))
		return false;
	*number = strtoull(*at, at, 16);
	if (**at != ' ')
		return false;
	*at += strspn(*at, " ");
	return true;
}

static void add_line(char *line)
{
	uint64_t start, size;

	if (!take_number(&line, &start) || !take_number(&line, &size) || !*line || size - 1 >= CODE_BYTES_MAX)
		return;
	for (uint64_t span = start >> SPAN_BITS; span <= (start + size - 1) >> SPAN_BITS; span++) {
		size_t count = VEC_COUNT(&loaded.links, struct link);
		uint64_t *newest = count < LINKS_MAX ? hash_map_put(&loaded.spans, span + 1) : NULL;
		struct link *link = newest ? VEC_PUSH(&loaded.links, struct link) : NULL;

		if (!link)
			return;
		*link = (struct link){start, size, line - (char *)loaded.text.data, *newest};
		*newest = count + 1;
	}
}

/* A line with no end yet is read again the next time. */
static void read_new_lines(int fd, size_t file_size)
{
	size_t known = loaded.text.size;
	char *line = vec_grow(&loaded.text, file_size - known), *stop;
	ssize_t got = line ? pread(fd, line, file_size - known, (off_t)known) : -1;

	loaded.text.size = known;
	for (; got > 0 && (stop = memchr(line, '\n', got)); line = stop + 1) {
		*stop = 0;
		add_line(line);
		got -= stop + 1 - line;
		loaded.text.size += stop + 1 - line;
	}
}

/* Anyone can make files in /tmp, and one may be left from an earlier process with this pid. */
static bool is_written_by(const struct perf_map *map, const struct stat *status)
{
	return (status->st_uid == map->user || !status->st_uid) &&
	       status->st_mtime >= map->started - START_SLACK_SECONDS;
}

static void load(uint32_t file, const struct perf_map *map)
{
	struct stat status;
	char path[64];
	int fd;

	snprintf(path, sizeof path, "/tmp/perf-%" PRIu32 ".map", map->pid);
	fd = open_with_rights(map->rights, path);
	if (loaded.file != file)
		unload();
	loaded.file = file;
	if (fd < 0)
		return;
	if (fstat(fd, &status) == 0 && is_written_by(map, &status)) {
		size_t size = MIN(status.st_size, FILE_BYTES_MAX);

		if (status.st_ino != loaded.inode || size < loaded.text.size)
			unload();
		loaded.inode = status.st_ino;
		if (size > loaded.text.size)
			read_new_lines(fd, size);
	}
	close(fd);
}

/* Where lines overlap, the last one holds. */
const char *perf_map_name(struct stack_frame frame)
{
	uint32_t index = frame.file - FRAME_FILE_GENERATED - 1;
	uint64_t address = frame.address - 1;
	const struct link *link;

	if (index >= VEC_COUNT(&perf_maps, struct perf_map))
		return NULL;
	load(frame.file, VEC_AT(&perf_maps, struct perf_map, index));
	for (uint64_t at = hash_map_get(&loaded.spans, (address >> SPAN_BITS) + 1); at; at = link->older) {
		link = VEC_AT(&loaded.links, struct link, at - 1);
		if (address - link->start < link->size)
			return (const char *)loaded.text.data + link->name;
	}
	return NULL;
}
