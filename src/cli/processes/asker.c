#include "cli/processes/asker.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "session/process_id.h"

#define GROUPS_MAX 1024
#define NOBODY 65534

struct credentials {
	uid_t user;
	gid_t group;
	int group_count;
	gid_t groups[GROUPS_MAX];
};

struct file_rights {
	int root;
	bool is_kept; /* past its asker */
	struct credentials credentials;
};

/* Once its main thread has exited, a process shows its memory and its root only through another thread. */
static pid_t showing_thread(pid_t pid)
{
	struct vec tids = {0};
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/root", pid);
	if (!file_id(path).known && !list_threads(pid, &tids) && tids.size)
		pid = *VEC_AT(&tids, pid_t, VEC_COUNT(&tids, pid_t) - 1);
	vec_free(&tids);
	return pid;
}

/* Where the kernel keeps us out of a process's memory, there is only its word. */
static bool shows_question(const struct asker *asker, pid_t pid)
{
	size_t size = asker->question.left;
	struct question_proof proof;
	char path[64], *theirs;
	bool shows;
	int memory;

	snprintf(path, sizeof path, "/proc/%d/mem", pid);
	memory = open(path, O_RDONLY | O_CLOEXEC);
	if (memory < 0)
		return errno == EACCES || errno == EPERM;
	theirs = malloc(size);
	shows = theirs && pread(memory, &proof, sizeof proof, (off_t)asker->proof) == sizeof proof &&
		proof.size == size && pread(memory, theirs, size, (off_t)proof.address) == (ssize_t)size &&
		memcmp(theirs, asker->question.at, size) == 0;
	free(theirs);
	close(memory);
	return shows;
}

static void try_pid(struct asker *asker, pid_t pid)
{
	maps_free(&asker->maps);
	if (maps_read(pid, &asker->maps))
		return;
	VEC_EACH(&asker->maps.mappings, const struct mapping, mapping)
		if (mapping->inode == asker->channel->inode && is_channel_mapping(mapping->path, asker->token))
			asker->pid = pid;
	if (asker->pid && asker->proof && !shows_question(asker, pid))
		asker->pid = 0;
}

pid_t asker_pid(struct asker *asker)
{
	struct vec pids = {0};
	pid_t pid;

	if (asker->looked)
		return asker->pid;
	asker->looked = true;
	pid = process_locate(asker->id);
	if (pid > 0)
		try_pid(asker, showing_thread(pid));
	else if (pid < 0 && asker->id.pid)
		list_processes(&pids);
	VEC_EACH(&pids, const pid_t, other)
		if (!asker->pid && *other != getpid() && process_could_be(*other, asker->id))
			try_pid(asker, *other);
	vec_free(&pids);
	return asker->pid;
}

static bool may_look_at_any(void)
{
	struct vec status = {0};
	bool may = !read_thread_file(0, getpid(), "status", &status) &&
		   strtoull(status_field(status.data, "CapEff"), NULL, 16) >> CAP_SYS_PTRACE & 1;

	vec_free(&status);
	return may;
}

/* A memory file has no path, but the process may still have it open. */
static int locate_memory_file(pid_t pid, const struct mapping *mapping)
{
	char path[64], link[sizeof "/memfd:"] = "";
	int located = -1;
	DIR *folder;

	snprintf(path, sizeof path, "/proc/%d/fd", pid);
	folder = opendir(path);
	for (const struct dirent *entry; folder && located < 0 && (entry = readdir(folder));) {
		struct stat status;

		if (readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1) > 0 &&
		    strcmp(link, "/memfd:") == 0 && fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
		    status.st_ino == mapping->inode)
			located = openat(dirfd(folder), entry->d_name, O_PATH | O_CLOEXEC);
	}
	if (folder)
		closedir(folder);
	return located;
}

/* Following map_files takes privileges. */
int asker_open_mapped(struct asker *asker, uintptr_t address, bool is_main)
{
	const struct mapping *mapping = asker_pid(asker) ? maps_find(&asker->maps, address) : NULL;
	char path[96];
	int located;

	if (!mapping || !mapping->inode)
		return -1;
	snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIxPTR "-%" PRIxPTR, asker->pid, mapping->start,
		 mapping->end);
	located = open(path, O_PATH | O_CLOEXEC);
	snprintf(path, sizeof path, "/proc/%d/exe", asker->pid);
	if (located < 0 && is_main)
		located = open(path, O_PATH | O_CLOEXEC);
	if (located < 0 && starts_with(mapping->path, "/memfd:") && !may_look_at_any())
		located = locate_memory_file(asker->pid, mapping);
	return open_located(located, O_RDONLY);
}

/* The last of the four ids on a line is the one that files go by. */
static unsigned long file_id_in(const char *status, const char *name)
{
	char *at = (char *)status_field(status, name);
	unsigned long id = NOBODY;

	for (int i = 0; i < 4 && *at >= '0' && *at <= '9'; i++, at += strspn(at, " \t"))
		id = strtoul(at, &at, 10);
	return id;
}

static void read_credentials(struct asker *asker, struct credentials *theirs)
{
	struct vec text = {0};
	const char *status =
		asker_pid(asker) && !read_thread_file(asker->pid, asker->pid, "status", &text) ? text.data : "";
	char *at = (char *)status_field(status, "Groups");

	theirs->user = file_id_in(status, "Uid");
	theirs->group = file_id_in(status, "Gid");
	for (theirs->group_count = 0; theirs->group_count < GROUPS_MAX && *at >= '0' && *at <= '9';
	     at += strspn(at, " "))
		theirs->groups[theirs->group_count++] = strtoul(at, &at, 10);
	vec_free(&text);
}

/* These system calls change this thread alone. Without privileges they fail, and then we have nothing to lend. */
static void use_credentials(const struct credentials *credentials)
{
	syscall(SYS_setgroups, credentials->group_count, credentials->groups);
	setfsgid(credentials->group);
	setfsuid(credentials->user);
}

static int locate_within(int root, const char *path)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	int located = (int)syscall(SYS_openat2, root, path, &how, sizeof how);

	/* Where a sandbox of ours or an old kernel lacks that call, nothing can lead out of a root that is our own. */
	if (located < 0 && (errno == ENOSYS || errno == EPERM) && same_file(descriptor_id(root), file_id("/")))
		return open(path, O_PATH | O_CLOEXEC);
	return located;
}

static bool read_rights(struct asker *asker, struct file_rights *rights)
{
	char root_path[64] = "/";

	if (asker_pid(asker))
		snprintf(root_path, sizeof root_path, "/proc/%d/root", asker->pid);
	/* With privileges we can look at any process, so one that is not found has lied about who it is. */
	else if (may_look_at_any())
		return false;
	rights->root = open(root_path, O_PATH | O_CLOEXEC);
	if (rights->root < 0)
		return false;
	read_credentials(asker, &rights->credentials);
	return true;
}

static const struct file_rights *rights_of(struct asker *asker)
{
	struct file_rights *rights = asker->rights ? NULL : calloc(1, sizeof *rights);

	if (rights && read_rights(asker, rights))
		asker->rights = rights;
	else
		free(rights);
	return asker->rights;
}

static bool are_same(const struct credentials *a, const struct credentials *b)
{
	return a->user == b->user && a->group == b->group && a->group_count == b->group_count &&
	       memcmp(a->groups, b->groups, a->group_count * sizeof *a->groups) == 0;
}

int open_with_rights(const struct file_rights *rights, const char *path)
{
	static struct credentials ours;
	int fd, error;

	ours.user = geteuid();
	ours.group = getegid();
	ours.group_count = getgroups(GROUPS_MAX, ours.groups);
	if (are_same(&rights->credentials, &ours))
		return open_located(locate_within(rights->root, path), O_RDONLY);
	use_credentials(&rights->credentials);
	fd = open_located(locate_within(rights->root, path), O_RDONLY);
	error = errno;
	use_credentials(&ours);
	errno = error;
	return fd;
}

int asker_open(struct asker *asker, const char *path)
{
	return rights_of(asker) ? open_with_rights(asker->rights, path) : -1;
}

/* Most processes of a session have the rights of the one before. */
const struct file_rights *asker_keep_rights(struct asker *asker)
{
	static struct file_rights *last;

	if (!rights_of(asker))
		return NULL;
	if (!last || !same_file(descriptor_id(last->root), descriptor_id(asker->rights->root)) ||
	    !are_same(&last->credentials, &asker->rights->credentials)) {
		last = asker->rights;
		last->is_kept = true;
	}
	return last;
}

void asker_free(struct asker *asker)
{
	maps_free(&asker->maps);
	if (asker->rights && !asker->rights->is_kept) {
		close(asker->rights->root);
		free(asker->rights);
	}
	asker->rights = NULL;
}
