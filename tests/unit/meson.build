# These reach the core's private parts, which the shared library does not export.
unit_exe = executable(
  'unit',
  '../support/address_reuse.cpp',
  'cache.cpp',
  'cache_model.cpp',
  'credits.cpp',
  'fake_lane.cpp',
  'formats.cpp',
  'handlers.cpp',
  'matching.cpp',
  'monitor.cpp',
  'own_settings.cpp',
  'plugin_growth.cpp',
  'pool.cpp',
  'protocols.cpp',
  'record_heap.cpp',
  'settings.cpp',
  'settings_file.cpp',
  'tag_table.cpp',
  objects: libheddle.extract_all_objects(recursive: false),
  include_directories: [public_include, core_include],
  cpp_args: '-DHEDDLE_SETTINGS_PAGE="@0@"'.format(meson.project_source_root() / 'docs/settings.md'),
  dependencies: [core_deps, test_main_dep],
)
test('core units', unit_exe, args: '--source-file-exclude=*monitor.cpp', suite: ['unit', 'threads'], timeout: 180)
test(
  'the unmap monitor',
  needs_userfaultfd,
  args: [unit_exe, '--source-file=*monitor.cpp'],
  suite: ['unit', 'threads'],
  is_parallel: false,
  timeout: 180,
)
