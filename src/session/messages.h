/*
 * What the agent asks `probe`, and the answers. A message is a row of structs, arrays and strings, each padded to 8
 * bytes. A module is named by its index in the question, and a place in it by its distance from its lowest address.
 */
#pragma once

#include "session/layout.h"
#include "session/runtime.h"

#define MESSAGE_PADDING 8

enum request {
	/*
	 * struct sites_question, a struct module_question and three strings (its path, its name, and what it was loaded
	 * as) for each module, the IFUNCs' choices so far, and a string for each name.
	 *
	 * The answer is struct sites_answer and the IFUNCs whose choice is needed. If there are none, there follow: the
	 * sites, their markers and assists, the questions (each after its index, in 8 bytes), the
	 * compiled ranges, and for each module a struct module_answer, its struct functions, doubts and excerpts, and
	 * the excerpts' bytes.
	 */
	REQUEST_SITES,

	/* How the patching went: a struct site_outcome, a reason and perhaps a struct site_code, for each site to tell
	   of. */
	REQUEST_OUTCOMES,

	/* struct module_key, a count, and so many starts of functions. Answered with function.entered for each. */
	REQUEST_BRANCH_TARGETS,

	/* struct module_key and an offset. Answered with whether is_branch_target(). */
	REQUEST_IS_BRANCH_TARGET,

	/* struct module_key and a function's start. Answered with whether may_run_blocked(). */
	REQUEST_RUNS_BLOCKED,

	/* struct stack_frame. Answered with the name of its function. */
	REQUEST_NAME,
	/* Answered with the `file` for frames in this process's generated code. */
	REQUEST_GENERATED,
	/* Answered with the process's /proc/PID/maps. */
	REQUEST_MAPS,

	/*
	 * struct number_question. Answered with the number of this call of a function. `probe` also lends the counting
	 * to that word, which holds the next number until another program needs it, and otherwise 0.
	 */
	REQUEST_CALL_NUMBER,

	/* Before exec(): struct channel_question, the program's name, PROBE's value, and the filters. Gives a
	   channel_answer. */
	REQUEST_CHANNEL,

	/* Under the shim alone: the process is about to end, and has its report written; or it has not ended after all.
	 */
	REQUEST_REPORT,
	REQUEST_RESUME,

	/* The program's start is over. With a string, it failed, and that is why. */
	REQUEST_STARTED,

	REQUESTS
};

/* As the only name in a REQUEST_SITES: the system call instructions that the agent has to watch. The `function` of each
 * is its call's number. */
#define SYSTEM_CALLS_NAME "(system calls)"

/* The same for places in Go's runtime. The `function` of each site is one of these. */
#define GO_RUNTIME_NAME "(Go runtime)"
enum go_watch {
	GO_HANDLES_SIGNALS,
	GO_FINDS_G,
	GO_RECOVERS,
	GO_ENDS_GOROUTINE,
	GO_SCHEDULES,
	GO_FORKS,
	GO_MAKES_SYSTEM_CALL,
	GO_ENTERS_KERNEL,	 /* a system call instruction in a package's own assembly */
	GO_ENTERS_KERNEL_UNSEEN, /* one that can have no site */
	GO_EXITS,
	GO_WATCHES
};

/* `id_in_g` is 0 if there is no Go runtime that can be probed. */
struct go_answer {
	uint16_t id_in_g, words_in_m, goroutine_in_m; /* the offsets of g.goid, m.tls and m.curg */
	bool has_cgo;
	bool keeps_calls, keeps_runtime_calls; /* some site waits for a call's end; one in the runtime does */
};

struct module_key {
	uint64_t low, fingerprint;
};

/* Any process of a channel can name another as the sender. So the true one shows the question in its own memory. */
struct question_proof {
	uint64_t address, size;
};

struct sites_question {
	uint32_t module_count, choice_count;
	uint32_t name_count; /* with none, the session's targets are meant */
	uint8_t is_start;    /* no module has been searched before */
	uint8_t exit_need;   /* own_exit_need() */
	uint64_t proof;	     /* the address of the sender's struct question_proof */
	struct runtime runtime;
};

struct module_question {
	struct module_key key;
	uint8_t is_new, is_main, is_vdso, is_dependency, is_apart;
};

/* Only the process itself can run a resolver. A choice outside any module has the index NO_MODULE. */
struct ifunc_choice {
	uint32_t module, resolver;
	uint32_t chosen_module, chosen;
};

#define NO_MODULE UINT32_MAX

struct sites_answer {
	uint32_t ifunc_count;
	uint32_t site_count, marker_count, assist_count, question_bytes, range_count;
	uint32_t segment, segment_slots;
	bool names_code;		/* a question needs to know where the modules lie */
	bool has_system_calls_to_watch; /* SYSTEM_CALLS_NAME would find something */
	bool watch_loader;		/* a library that comes or goes later may matter */
	bool has_own_system_calls;	/* memory is read, and a module may change signal masks or actions past libc */
	bool may_block_traps;		/* a module may set a signal mask past libc */
	bool reads_memory;		/* a question does */
	bool has_lazy_pages;		/* and the process may fill pages on demand already */
	bool lacks_names;		/* a target may be in the program, which is static and stripped */
	struct go_answer go;
};

/* Each kind makes one probe. */
enum site_kind { SITE_FUNCTION, SITE_ENTRY_ONLY, SITE_MARKER, SITE_ASSIST, SITE_GO_EXIT, SITE_GO_AFTER, SITE_KINDS };

/* One of the kind SITE_ASSIST has the index of its target's module for its `function`. */
struct site_answer {
	uint32_t module, offset;
	uint32_t function, slot; /* its index in the session, and in the segment */
	uint32_t question;	 /* in the session, or 0 */
	uint32_t frame_size;	 /* at a SITE_GO_EXIT, and after a SITE_GO_AFTER */
	uint8_t kind, entry, inset;
	bool skips_loop;
	bool is_enclosed; /* a line, a marker or an inlined copy: its stack starts with the function that holds it */
};

struct compiled_range {
	uint32_t module, start, end;
};

/* What planning needs to know around the sites in a module. */
struct module_answer {
	uint32_t file; /* for stack frames */
	uint32_t function_count, doubt_count, excerpt_count, excerpt_bytes;
	uint32_t go_header, go_text, go_types; /* of its Go table, from its lowest address; or zeros */
	uint32_t eh_frame, eh_frame_size;      /* in the same way, if no header leads to it */
	bool has_branch_targets, has_lines, has_llvm_lines;
	bool is_from; /* --from names it */
};

/* Code that must not be moved: Capstone does not confirm it, or it is pinned to its address. */
struct doubt {
	uint32_t offset;
	uint8_t pinned;
	char why[123];
};

/* Text as it is in the file. */
struct excerpt {
	uint32_t offset, size;
	uint32_t at; /* among the bytes */
};

struct site_outcome {
	uint32_t function;
	uint8_t method, has_code;
};

struct number_question {
	uint32_t function;
	shared_offset words;
	uint32_t slot;
};

/* Descriptors of empty memory files, or -1: for the channel, and for a copy of the agent if its file is out of reach.
 */
struct channel_question {
	int32_t channel_fd, agent_fd;
	uint32_t filters_size;

	/* A descriptor of the next program if that is static, or -1; and the thread that is to run it. */
	int32_t program_fd, tid;
};

struct channel_answer {
	int32_t segment;  /* a System V segment to use in place of the file, or -1 */
	bool keeps_name;  /* with the next: its report needs no suffix */
	bool other_words; /* PROBE has changed, so the program is to start a session of its own */
};

/* Reading past the end gives NULL, from then on. */
struct message {
	const char *at;
	size_t left;
};

const void *message_take(struct message *message, size_t count, size_t size);
const char *message_take_string(struct message *message);

#define MESSAGE_TAKE(message, type, count) ((const type *)message_take(message, count, sizeof(type)))

/* Returns false when memory is out. */
bool message_put(struct vec *message, const void *data, size_t size);
bool message_put_string(struct vec *message, const char *text);
