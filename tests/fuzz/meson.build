# Other builds compile none of this, but the linter still learns its flags.
fuzzing = get_option('fuzzers')
fuzz_options = {'build_by_default': fuzzing, 'override_options': ['optimization=1']}
fuzz_include = [public_include, include_directories('..')]
mock_plugin = shared_library('heddle-mock', 'mock.cpp', name_prefix: '', include_directories: fuzz_include, kwargs: fuzz_options)
fuzz_stage = static_library(
  'fuzz-stage',
  'relay.cpp',
  'stage.cpp',
  'traffic.cpp',
  cpp_args: '-DHEDDLE_MOCK_FOLDER="@0@"'.format(meson.current_build_dir()),
  include_directories: fuzz_include,
  kwargs: fuzz_options,
)

# How many inputs each tries as a test.
foreach name, runs : {'messages': 3000, 'rails': 1000, 'handshake': 1500, 'key': 1000}
  fuzzer = executable(
    'fuzz-' + name,
    (name == 'rails' ? 'messages' : name) + '.cpp',
    cpp_args: '-DHEDDLE_FUZZ_RAILS=@0@'.format(name == 'rails'),
    include_directories: fuzz_include,
    link_with: [fuzz_stage, mock_plugin],
    link_args: '-fsanitize=fuzzer',
    dependencies: [heddle_dep, boost_dep],
    kwargs: fuzz_options,
  )
  if fuzzing
    arguments = ['-seed=1', '-runs=@0@'.format(runs), '-max_len=256', '-len_control=0', '-timeout=60']
    # A short run seldom gets as far as a fragment of data. This input of the fuzzer's own makes one too long.
    if name == 'messages'
      arguments += '-seed_inputs=' + meson.current_source_dir() / 'seeds/data-beyond-its-buffer'
    endif
    test('fuzz-' + name, fuzzer, args: arguments, suite: 'fuzz', timeout: 300)
  endif
endforeach

fuzz_tcp = executable(
  'fuzz-tcp',
  'tcp.cpp',
  tcp_parser_sources,
  cpp_args: fuzz_args,
  include_directories: [fuzz_include, tcp_include],
  link_args: '-fsanitize=fuzzer',
  dependencies: boost_dep,
  kwargs: fuzz_options,
)
if fuzzing
  # Inputs from a long run, which reach what a short one does not.
  seeds = []
  foreach number : range(10)
    seeds += meson.current_source_dir() / 'seeds/tcp/@0@'.format(number)
  endforeach
  arguments = ['-seed=1', '-runs=1000', '-max_len=512', '-len_control=0', '-timeout=60', '-seed_inputs=' + ','.join(seeds)]
  test('fuzz-tcp', fuzz_tcp, args: arguments, suite: 'fuzz', timeout: 300)
endif
