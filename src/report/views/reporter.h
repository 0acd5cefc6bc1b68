/* Turns lanes into a report: as it goes for those that hold events, and at the end for all. */
#pragma once

#include "report/view.h"

/* The caller then sets `out`, `notes` and `describe_frame`. */
void reporter_start(struct reporter *reporter, const struct catalog *catalog, const struct settings *settings);
void reporter_free(struct reporter *reporter);

/* Empties a lane's ring. Once all are done, the round ends. */
void reporter_drain(struct lane_reader *reader);
void reporter_end_round(struct reporter *reporter);

/* Takes all out of a lane whose thread is gone. */
void reporter_end_lane(struct lane_reader *reader);

/* Starts the totals for a report with those of the lanes that have ended, and adds one that has not. */
struct hash_map reporter_totals(struct reporter *reporter);
void reporter_gather(struct lane_reader *reader, struct hash_map *totals, bool is_last);

/* Prints the totals so far, or with is_finishing all that is left, and frees them. The notes come after the last. */
void reporter_print(struct reporter *reporter, struct hash_map *totals);
void reporter_print_notes(struct reporter *reporter);
