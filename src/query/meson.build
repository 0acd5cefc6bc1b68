query = static_library(
  'query',
  files(
    'allocators.c',
    'complaint.c',
    'exclude.c',
    'flags.c',
    'options.c',
    'scanner.c',
    'spec_parser.c',
    'subcommands.c',
    'words.c',
  ),
  c_args: arch_args,
  kwargs: internal,
)
