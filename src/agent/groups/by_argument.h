/* The handler of `count --by X`, where X is a plain argument and nothing else is asked. It runs no steps. */
#pragma once

#include <probe.h>

probe_handler count_by_argument;
