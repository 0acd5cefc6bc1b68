/* The handlers for the target of --under. They keep its open calls, with the values that other questions may name. */
#pragma once

#include <probe.h>

#define UNDER_CALL_DATA_SIZE sizeof(void *)

probe_handler under_entry, under_end;
