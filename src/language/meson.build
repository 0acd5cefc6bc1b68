language = static_library(
  'language',
  files(
    'emit.c',
    'go_types.c',
    'node.c',
    'operators.c',
    'type.c',
    'value.c',
  ),
  c_args: arch_args,
  kwargs: internal,
)
