/* An agent that was put into a running process leaves it again, once `probe` has seen that nothing leads into it. */
#pragma once

#include "session/control.h"

/* After a detach that left no other session: says where our memory and code lie, and whether they could go. */
void leave_describe(struct control *control);

/* Takes away all but the agent's image. Returns -ESTALE if another session has come since leave_describe(). */
int leave_process(struct control *control);
