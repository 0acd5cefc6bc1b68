query = static_library(
  'query',
  files(
    'allocators.c',
    'complaint.c',
    'exclude.c',
    'flag_values.c',
    'flags.c',
    'option_parser.c',
    'scanner.c',
    'spec_parser.c',
    'subcommands.c',
    'words.c',
  ),
  c_args: arch_args,
  kwargs: internal,
)
