#include "cli/ptrace/partial_call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/util.h"

enum shape {
	BUFFER,	  /* (fd, buffer, size) */
	VECTOR,	  /* (fd, pieces, count) */
	MESSAGE,  /* (fd, message) */
	MESSAGES, /* (fd, messages, count) */
	SENDFILE, /* (to, from, &offset, size) */
	SPLICE,	  /* (from, &offset, to, &offset, size, flags) */
	EVENTS,	  /* (context, least, most, events) */
	RING,	  /* (fd, to submit, to wait for, flags) */
};

struct partial_kind {
	long number;
	enum shape shape;
	int flags, offset; /* which arguments are the MSG_ flags and the file offset, or 0 */
	bool receives;
};

static const struct partial_kind kinds[] = {
	{SYS_write, BUFFER},
	{SYS_pwrite64, BUFFER, .offset = 3},
	{SYS_sendto, BUFFER, .flags = 3},
	{SYS_recvfrom, BUFFER, .flags = 3, .receives = true},
	{SYS_writev, VECTOR},
	{SYS_pwritev, VECTOR, .offset = 3},
	{SYS_pwritev2, VECTOR, .offset = 3},
	{SYS_sendmsg, MESSAGE, .flags = 2},
	{SYS_recvmsg, MESSAGE, .flags = 2, .receives = true},
	{SYS_sendmmsg, MESSAGES, .flags = 3},
	{SYS_recvmmsg, MESSAGES, .flags = 3, .receives = true},
	{SYS_sendfile, SENDFILE},
	{SYS_splice, SPLICE},
	{SYS_io_getevents, EVENTS},
	{SYS_io_pgetevents, EVENTS},
	{SYS_io_uring_enter, RING},
#ifdef SYS_send
	{SYS_send, BUFFER, .flags = 3},
	{SYS_recv, BUFFER, .flags = 3, .receives = true},
#endif
};

static bool receives_all(const struct partial_kind *kind, uint64_t flags)
{
	return !(flags & MSG_OOB) && (kind->shape == MESSAGES ? !(flags & MSG_WAITFORONE) : flags & MSG_WAITALL);
}

/* NULL also if the arguments say not to wait for the whole. */
static const struct partial_kind *kind_of(const struct remote_syscall *call)
{
	for (const struct partial_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
		uint64_t flags = kind->flags ? call->args[kind->flags] : 0;

		if (kind->number != call->number)
			continue;
		if (flags & (MSG_DONTWAIT | MSG_ERRQUEUE) || (kind->receives && !receives_all(kind, flags)) ||
		    (call->number == SYS_pwritev2 && call->args[5] & RWF_NOWAIT) ||
		    (kind->shape == RING && (!(call->args[3] & IORING_ENTER_GETEVENTS) || !(uint32_t)call->args[2])))
			return NULL;
		return kind;
	}
	return NULL;
}

/* The first part of a recvmsg() overwrites the size of its room for ancillary data, so the rest would drop that data.
 */
bool can_be_finished(const struct address_space *space, const struct remote_syscall *call)
{
	struct msghdr message;

	if (call->number == SYS_recvmsg &&
	    (!space_read(space, call->args[1], &message, sizeof message) || message.msg_control))
		return false;
	return kind_of(call);
}

bool could_be_cut_short(const struct remote_syscall *call)
{
	return kind_of(call);
}

static bool is_blocking(const struct tracee *tracee, int fd)
{
	struct vec text = {0};
	char name[32];
	bool blocking;

	snprintf(name, sizeof name, "fdinfo/%d", fd);
	blocking = !read_thread_file(tracee->pid, tracee->tid, name, &text) &&
		   !(strtol(status_field(text.data, "flags"), NULL, 8) & O_NONBLOCK);
	vec_free(&text);
	return blocking;
}

static bool is_stream_socket(const char *path)
{
	char protocol[32] = "";

	return getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
	       (strstr(protocol, "TCP") || strstr(protocol, "STREAM"));
}

/* Elsewhere a short count is the call's own answer: one datagram, a full disk, or as many pages as a pipe holds. */
static bool descriptor_waits_for_all(struct partial_call *partial, const struct tracee *tracee)
{
	enum shape shape = partial->kind->shape;
	int fd = (int)partial->original.args[shape == SPLICE ? 2 : 0];
	struct stat status;
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/fd/%d", tracee->tid, fd);
	if (stat(path, &status) || !is_blocking(tracee, fd))
		return false;
	partial->on_socket = S_ISSOCK(status.st_mode);
	partial->on_stream = partial->on_socket && is_stream_socket(path);
	if (partial->kind->receives && shape != MESSAGES)
		return partial->on_stream;
	if (shape == SENDFILE || shape == SPLICE)
		return !S_ISFIFO(status.st_mode);
	return partial->on_socket || S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode);
}

bool partial_call_begin(struct partial_call *partial, const struct address_space *space, const struct tracee *tracee)
{
	uintptr_t stack = arch_remote_place(&tracee->registers, &tracee->call).stack;

	*partial = (struct partial_call){
		.space = space,
		.kind = kind_of(&tracee->call),
		.original = tracee->call,
		.result = arch_remote_syscall_result(&tracee->registers),
		.scratch_at = align_down(stack - sizeof(struct call_scratch), 16),
	};
	if (!can_be_finished(space, &tracee->call) || !tracee->call_has_result || partial->result < 0)
		return false;
	/* It waits only once it has submitted everything, and its result does not tell how the wait ended. */
	if (partial->kind->shape == RING)
		return partial->result == (uint32_t)tracee->call.args[1];
	return partial->result && (partial->kind->shape == EVENTS || descriptor_waits_for_all(partial, tracee));
}

static bool write_scratch(struct partial_call *partial, const struct call_scratch *scratch)
{
	if (!partial->scratch_used)
		partial->scratch_used =
			space_read(partial->space, partial->scratch_at, &partial->under_scratch, sizeof *scratch);
	return partial->scratch_used && space_write(partial->space, partial->scratch_at, scratch, sizeof *scratch);
}

/* Moves the message past `done` bytes. The program's pieces stay as they are, so one that is half done goes alone. */
static bool skip_pieces(struct partial_call *partial, struct call_scratch *scratch, size_t done)
{
	static struct iovec pieces[IOV_MAX];
	struct msghdr *message = &scratch->message;
	size_t count = message->msg_iovlen, first = 0;

	if (count > IOV_MAX || !space_read(partial->space, (uintptr_t)message->msg_iov, pieces, count * sizeof *pieces))
		return false;
	while (first < count && done >= pieces[first].iov_len)
		done -= pieces[first++].iov_len;
	if (first == count)
		return false;
	if (done) {
		scratch->piece = (struct iovec){(char *)pieces[first].iov_base + done, pieces[first].iov_len - done};
		message->msg_iov = (struct iovec *)(partial->scratch_at + offsetof(struct call_scratch, piece));
		message->msg_iovlen = 1;
		partial->asked = scratch->piece.iov_len;
		return true;
	}
	message->msg_iov += first;
	message->msg_iovlen -= first;
	for (partial->asked = 0; first < count; first++)
		partial->asked += pieces[first].iov_len;
	return true;
}

static bool rest_of_vector(struct partial_call *partial, uint64_t *args, size_t done)
{
	struct call_scratch scratch = {{.msg_iov = (struct iovec *)args[1], .msg_iovlen = (uint32_t)args[2]}};

	if (!skip_pieces(partial, &scratch, done))
		return false;
	args[1] = (uintptr_t)scratch.message.msg_iov;
	args[2] = scratch.message.msg_iovlen;
	return write_scratch(partial, &scratch);
}

/* Ancillary data went with the first part. A receive that met some was ended by the kernel itself. */
static bool rest_of_message(struct partial_call *partial, uint64_t *args, size_t done)
{
	struct call_scratch scratch = {0};
	struct msghdr *message = &scratch.message;

	if (!space_read(partial->space, args[1], message, sizeof *message) || !skip_pieces(partial, &scratch, done))
		return false;
	if (partial->kind->receives) {
		if (message->msg_flags & MSG_CTRUNC)
			return false;
		message->msg_name = NULL;
		message->msg_namelen = 0;
	}
	message->msg_control = NULL;
	message->msg_controllen = 0;
	args[1] = partial->scratch_at;
	return write_scratch(partial, &scratch);
}

/* On a stream, the last message that was counted may be only half done. */
static bool rest_of_last_message(struct partial_call *partial, struct remote_syscall *rest)
{
	uintptr_t last = rest->args[1] + (partial->result - 1) * sizeof(struct mmsghdr);
	uint64_t flags = rest->args[3], args[] = {rest->args[0], last, flags};
	bool receives = partial->kind->receives;
	struct mmsghdr message;

	if (!partial->on_stream || (receives && (flags & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL) ||
	    !space_read(partial->space, last, &message, sizeof message) ||
	    (receives && (message.msg_hdr.msg_control || !message.msg_len)) ||
	    !rest_of_message(partial, args, message.msg_len))
		return false;
	rest->number = receives ? SYS_recvmsg : SYS_sendmsg;
	memcpy(rest->args, args, sizeof args);
	partial->half_done = last;
	return true;
}

/* The kernel has left the remaining time in recvmmsg()'s timeout. */
static bool is_out_of_time(const struct partial_call *partial)
{
	uintptr_t timeout = partial->kind->receives ? partial->original.args[4] : 0;
	struct timespec left;

	return timeout && (!space_read(partial->space, timeout, &left, sizeof left) || !(left.tv_sec || left.tv_nsec));
}

static bool reduce(struct partial_call *partial, uint64_t *amount, size_t done)
{
	if (*amount <= done)
		return false;
	*amount -= done;
	partial->asked = *amount;
	return true;
}

static bool only_peeks(const struct partial_call *partial)
{
	return partial->kind->receives && partial->kind->shape != MESSAGES &&
	       partial->original.args[partial->kind->flags] & MSG_PEEK;
}

bool partial_call_rest(struct partial_call *partial, struct remote_syscall *rest)
{
	const struct partial_kind *kind = partial->kind;
	size_t done = only_peeks(partial) ? 0 : partial->result;
	uint64_t *args = rest->args;

	*rest = partial->original;
	if (kind->offset && (int64_t)args[kind->offset] >= 0)
		args[kind->offset] += done;
	if (kind->flags && !kind->receives)
		args[kind->flags] = (args[kind->flags] | MSG_NOSIGNAL) & ~(uint64_t)MSG_FASTOPEN;
	switch (kind->shape) {
	case BUFFER:
		args[1] += done;
		return reduce(partial, &args[2], done);
	case VECTOR:
		return rest_of_vector(partial, args, done);
	case MESSAGE:
		return rest_of_message(partial, args, done);
	case MESSAGES:
		partial->half_done = 0;
		if (rest_of_last_message(partial, rest))
			return true;
		args[1] += done * sizeof(struct mmsghdr);
		args[2] = kind->receives ? (uint32_t)args[2] : MIN((uint32_t)args[2], IOV_MAX);
		return !is_out_of_time(partial) && reduce(partial, &args[2], done);
	case SENDFILE:
		return reduce(partial, &args[3], done);
	case SPLICE:
		/* Once it has moved something, it does not wait for more to come into the pipe. */
		args[5] |= SPLICE_F_NONBLOCK;
		return reduce(partial, &args[4], done);
	case EVENTS:
		args[2] -= done;
		args[3] += done * sizeof(struct io_event);
		return reduce(partial, &args[1], done);
	case RING:
		args[1] = 0;
		return true;
	}
	return false;
}

/* Returns whether ancillary data was dropped, and tells the program so. */
static bool pass_on_truncation(const struct partial_call *partial)
{
	size_t offset = offsetof(struct msghdr, msg_flags);
	int flags;

	return space_read(partial->space, partial->scratch_at + offset, &flags, sizeof flags) && flags & MSG_CTRUNC &&
	       space_write(partial->space, partial->original.args[1] + offset, &flags, sizeof flags);
}

static bool lengthen_message(const struct partial_call *partial, long bytes)
{
	uintptr_t at = partial->half_done + offsetof(struct mmsghdr, msg_len);
	unsigned length;

	if (!space_read(partial->space, at, &length, sizeof length))
		return false;
	length += bytes;
	return space_write(partial->space, at, &length, sizeof length);
}

bool partial_call_advance(struct partial_call *partial, long result, bool disturbed)
{
	const struct partial_kind *kind = partial->kind;

	if (result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK))
		return true;
	if (kind->shape == RING) {
		if (!partial->result)
			partial->result = result;
		return !result && disturbed;
	}
	if (result <= 0)
		return false;
	if (only_peeks(partial)) {
		partial->result = result;
		return disturbed && (size_t)result < partial->asked;
	}
	if (partial->half_done)
		return lengthen_message(partial, result);
	partial->result += result;
	if (kind->receives && kind->shape == MESSAGE && pass_on_truncation(partial))
		return false;
	/* Another thread may have taken the signal that woke this one. A write that has failed will fail again. */
	return disturbed || (size_t)result >= partial->asked || (!kind->receives && kind->shape != EVENTS);
}

void partial_call_end(struct partial_call *partial)
{
	if (partial->scratch_used)
		space_write(partial->space, partial->scratch_at, &partial->under_scratch,
			    sizeof partial->under_scratch);
}
