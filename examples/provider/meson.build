# Outside this tree, the Makefile builds it.
example_provider = shared_module(
  'heddle-seqpacket',
  'seqpacket.c',
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  include_directories: public_include,
)
