shm_exe = executable(
  'shm',
  'attach.cpp',
  'nonsense.cpp',
  'records.cpp',
  'rig.cpp',
  'rights.cpp',
  'rings.cpp',
  'segments.cpp',
  objects: shm_plugin.extract_all_objects(recursive: false),
  include_directories: shm_include,
  link_with: conformance_side,
  dependencies: [test_support_dep, fmt_dep],
  override_options: unoptimised,
)
shm_options = {'depends': plugins, 'suite': ['shm', 'loopback'], 'timeout': 300}
test('shm', shm_exe, env: {'HEDDLE_PROVIDER': 'shm'}, kwargs: shm_options)

shm_options += {'suite': ['shm', 'conformance', 'loopback', 'variants']}
test(
  'conformance on shm, confined and with the least ring',
  executable('confined', 'confined.cpp'),
  args: conformance_exe,
  env: {'HEDDLE_PROVIDER': 'shm', 'HEDDLE_SHM_CROSS_MEMORY': 'on', 'HEDDLE_TEST_CLIENT': 'shm.ring_size=64K'},
  kwargs: shm_options,
)
test(
  'conformance on shm, reading by cross-memory attach',
  conformance_exe,
  env: {'HEDDLE_PROVIDER': 'shm', 'HEDDLE_SHM_CROSS_MEMORY': 'on'},
  kwargs: shm_options,
)
