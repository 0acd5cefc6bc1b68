formats = static_library(
  'formats',
  files(
    'aliases.c',
    'calltree.c',
    'doubts.c',
    'flamegraph.c',
    'pprof.c',
    'profile.c',
    'profile_output.c',
    'recording/flight_recorder.c',
    'recording/goroutine_lanes.c',
    'recording/recorded_calls.c',
    'recording/recorded_columns.c',
    'recording/recorded_lane.c',
    'recording/recording_reader.c',
    'recording/skim_calls.c',
    'unprobed.c',
    'writer.c',
  ),
  c_args: arch_args,
  dependencies: dependency('zlib'), # libelf's headers bring it
  kwargs: internal,
)
