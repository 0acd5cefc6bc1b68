/* The rows of `count` and `latency` as Prometheus metrics, in its text format. */
#pragma once

#include "report/tables/row.h"

void prometheus_print(struct reporter *reporter, const struct vec *rows);
