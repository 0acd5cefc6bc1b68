/*
 * Runs a job in a process with a session of its own, which goes on if this command is killed. The job may also go on
 * after it has answered, and is then no child of ours.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct helper {
	void *data; /* comes back with the answer */
	size_t size;
	int answer_fd;
	bool outlives_answer;
};

/* The job runs with all signals blocked, and must answer. Returns the answer, with its complaint. */
bool run_in_helper(void (*job)(struct helper *helper, const void *argument), const void *argument, void *data,
		   size_t size);

/* Both close every descriptor but `kept`. After the second, a fork of the job has to answer. */
void helper_answer(struct helper *helper, bool succeeded, int kept);
void helper_withdraw(int kept);
