session = static_library(
  'session',
  files(
    'catalog.c',
    'channel.c',
    'clock.c',
    'handover.c',
    'messages.c',
    'process_id.c',
    'program_kind.c',
  ),
  c_args: arch_args,
  kwargs: internal,
)
