/* What `record` keeps while it writes one recording. */
#pragma once

#include "formats/recording/flight_recorder.h"
#include "formats/recording/goroutine_lanes.h"

struct recorder {
	uint32_t functions_written, questions_written, lanes_numbered;
	struct vec spare_lanes;
	struct goroutine_lanes goroutines;

	struct flight_recorder flight;
	uint64_t save_at;     /* by clock_ns() */
	uint64_t bytes_saved; /* how many the flight recorder had taken when the file was last written */
};

static inline void recorder_free(struct recorder *recorder)
{
	vec_free(&recorder->spare_lanes);
	goroutine_lanes_free(&recorder->goroutines);
	flight_free(&recorder->flight);
}
