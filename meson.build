project(
  'heddle',
  'c', 'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: [
    'cpp_std=c++20',
    'c_std=c11',
    'warning_level=2',
    'buildtype=debugoptimized',
    # Sources spend most of their time on the same headers, so each test and app is compiled as one.
    'unity=on',
    'unity_size=1000',
  ],
)

wanted = meson.is_subproject() ? ['true'] : ['true', 'auto']
build_apps = get_option('apps') in wanted
build_tests = get_option('tests') in wanted
build_examples = get_option('examples') in wanted or build_tests

# For the library and the plugins, whatever a parent project sets.
# Only a sanitized build, whose speed is of no interest, may compile each as one.
library_options = ['cpp_std=c++20'] + (get_option('b_sanitize') == 'none' ? ['unity=off'] : [])

cpp = meson.get_compiler('cpp')
# Designated initializers leave the other fields zero on purpose.
add_project_arguments(cpp.get_supported_arguments('-Wshadow=local', '-Wno-missing-field-initializers'), language: 'cpp')
if get_option('unity') != 'off'
  # GCC takes each included source for a header.
  add_project_arguments(cpp.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')
endif
# In a large unit GCC runs out of its allowance for inlining, and then leaves calls on the hot path.
hot_args = cpp.get_id() == 'gcc' ? ['--param=inline-unit-growth=400'] : []
# It also packs pairs of words into vector registers, which takes more instructions than it saves.
hot_args += cpp.get_supported_arguments('-fno-tree-slp-vectorize', '-fno-semantic-interposition', '-fno-plt')

if get_option('b_sanitize') != 'none'
  add_project_arguments(cpp.get_supported_arguments('-g1', '-fno-sanitize-recover=all'), language: ['c', 'cpp'])
endif
if get_option('b_sanitize').contains('undefined')
  # This check opens a pipe, and so accuses any process that has run out of descriptors.
  add_project_arguments('-fno-sanitize=vptr', language: 'cpp')
endif
if get_option('b_sanitize') == 'thread' and cpp.get_id() == 'clang'
  # Its operator new comes first, and would clash with that of a test that counts allocations.
  add_project_link_arguments('-Wl,--allow-multiple-definition', language: 'cpp')
endif
# For the core alone, so that the fuzzers chase no other coverage.
fuzz_args = get_option('fuzzers') ? ['-fsanitize=fuzzer-no-link', '-O1'] : []

threads_dep = dependency('threads')
dl_dep = cpp.find_library('dl', required: false)
fmt_dep = dependency('fmt', include_type: 'system')
boost_dep = dependency('boost', include_type: 'system')
ibverbs_dep = dependency('libibverbs', required: get_option('verbs'), include_type: 'system')
mlx5_dep = dependency('libmlx5', required: get_option('verbs'), include_type: 'system')
fabric_dep = dependency('libfabric', version: '>=1.17', required: get_option('ofi'), include_type: 'system')
have_verbs = ibverbs_dep.found() and mlx5_dep.found()
have_ofi = fabric_dep.found()
have_softnic = have_verbs and build_apps

public_include = include_directories('core/include')
# For the headers in common/, which the core, the providers and the apps share.
common_include = include_directories('.')
# The core looks for plugins here, relative to itself, so an installed tree can be moved.
plugin_dir = get_option('libdir') / 'heddle'
plugins = []
plugin_map = meson.current_source_dir() / 'providers/exports.map'
plugin_options = {
  'name_prefix': '',
  'link_args': '-Wl,--version-script=' + plugin_map,
  'link_depends': plugin_map,
  'override_options': library_options,
  'install': true,
  'install_dir': plugin_dir,
}

subdir('providers/shm')
subdir('providers/tcp')
if have_verbs
  subdir('providers/verbs')
endif
if have_ofi
  subdir('providers/ofi')
endif
subdir('domains/cuda')
subdir('core')
subdir('packaging')
if have_ofi
  subdir('adapters/libfabric')
endif
if have_softnic
  subdir('apps/softnic')
endif
if build_apps
  subdir('apps/heddle')
endif
if build_examples
  subdir('examples')
  subdir('adapters/nbdkit')
endif
if build_tests
  subdir('tests')
  if get_option('b_sanitize') == 'none'
    subdir('bench')
  endif
endif
