compile = static_library(
  'compile',
  files('columns.c', 'compilation.c', 'compile.c', 'expression.c', 'go_values.c', 'literal.c', 'measures.c', 'names.c', 'other_targets.c', 'site.c', 'under_terms.c'),
  c_args: arch_args,
  kwargs: internal,
)
