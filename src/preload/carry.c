#include "preload/carry.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "preload/output.h"

/* The next program may get any environment, so it finds the file by looking at so many of the high descriptors. */
#define DESCRIPTORS_SEARCHED 16

/* The start of the file. Other threads go on until the exec(), so the sizes are taken once. */
struct label {
	uint64_t magic, pid, words_hash;
	uint64_t functions, names, data, lanes;
};

/* One walk over the results serves both ways. */
struct carrier {
	int fd;
	bool outward, failed;
};

static struct kept left_open = {-1, -1};

static void carry(struct carrier *carrier, void *bytes, size_t size)
{
	for (ssize_t done; size && !carrier->failed; size -= done, bytes = (char *)bytes + done) {
		done = carrier->outward ? write_quietly(carrier->fd, bytes, size) : read(carrier->fd, bytes, size);
		carrier->failed = done <= 0;
	}
}

static void carry_range(struct carrier *carrier, void *start, const void *end)
{
	carry(carrier, start, (const char *)end - (char *)start);
}

static void carry_vec(struct carrier *carrier, struct vec *vec)
{
	size_t size = vec->size;

	carry(carrier, &size, sizeof size);
	if (!carrier->outward && size && !carrier->failed)
		carrier->failed = !vec_grow(vec, size);
	carry(carrier, vec->data, size);
}

static void carry_results(struct carrier *carrier, const struct label *label, struct session *session,
			  struct reporter *reporter)
{
	struct shared *shared = session->shared;

	carry(carrier, &session->ns_per_tick, sizeof session->ns_per_tick);
	carry(carrier, &session->start_ticks, sizeof session->start_ticks);
	carry_range(carrier, &shared->missed, &shared->functions[label->functions]);
	carry(carrier, shared->names, label->names);
	carry_range(carrier, shared->stack_buckets, &shared->lanes[label->lanes]);
	carry(carrier, session_data_start(session), label->data);
	for (size_t lane = 0; lane < label->lanes; lane++) {
		carry(carrier, session_lane_body(session, lane), label->functions * sizeof(uint64_t));
		carry_vec(carrier, &reporter->open[lane]);
	}
	carry_vec(carrier, &reporter->written);
	carry(carrier, &reporter->started, sizeof reporter->started);
	carry(carrier, &reporter->lost, sizeof reporter->lost);
	carry(carrier, &output_begun, sizeof output_begun);
}

static struct label label_of(const struct session *session, const struct options *options)
{
	return (struct label){
		.magic = SESSION_MAGIC,
		.pid = getpid(),
		.words_hash = hash_bytes(HASH_SEED, options->words.data, options->words.size),
		.functions = session_function_count(session),
		.names = MIN(LOAD(session->shared->names_used) + 1, NAMES_BYTES),
		.data = MIN(LOAD(session->shared->data_used) + DATA_ALIGN, session->geometry.data_bytes),
		.lanes = session_lane_count(session),
	};
}

void carry_drop(void)
{
	kept_close(&left_open);
}

bool carry_out(struct session *session, struct reporter *reporter)
{
	struct carrier carrier = {memfd_create("probe-results", MFD_CLOEXEC), true};
	struct label label = label_of(session, reporter->options);

	carry_drop();
	if (carrier.fd < 0)
		return false;
	carry(&carrier, &label, sizeof label);
	carry_results(&carrier, &label, session, reporter);
	left_open.fd = carrier.failed ? -1 : fcntl(carrier.fd, F_DUPFD, high_descriptors());
	left_open.id = descriptor_id(carrier.fd);
	close(carrier.fd);
	if (left_open.fd >= high_descriptors() + DESCRIPTORS_SEARCHED)
		carry_drop();
	return left_open.fd >= 0;
}

/* Only a memory file has seals to tell of. */
static int find_results(struct label *label)
{
	for (int first = high_descriptors(), fd = first; fd < first + DESCRIPTORS_SEARCHED; fd++)
		if (fcntl(fd, F_GET_SEALS) >= 0 && pread(fd, label, sizeof *label, 0) == sizeof *label &&
		    label->magic == SESSION_MAGIC && label->pid == (uint64_t)getpid())
			return fd;
	return -1;
}

void carry_in(struct session *session, struct reporter *reporter)
{
	struct label label;
	struct carrier carrier = {find_results(&label)};

	if (carrier.fd < 0)
		return;
	/* A lower limit on address space makes a smaller session. */
	carrier.failed = label.words_hash != label_of(session, reporter->options).words_hash ||
			 label.functions > FUNCTIONS_MAX || label.names > NAMES_BYTES ||
			 label.data > session->geometry.data_bytes || label.lanes > session->geometry.lanes ||
			 lseek(carrier.fd, sizeof label, SEEK_SET) < 0;
	if (!carrier.failed)
		carry_results(&carrier, &label, session, reporter);
	close(carrier.fd);
	for (size_t lane = 0; lane < session_lane_count(session); lane++)
		session->shared->lanes[lane].tail = session->shared->lanes[lane].head;
	if (carrier.failed)
		out_printf(reporter->notes, "probe: the results from before exec() are lost\n");
}
