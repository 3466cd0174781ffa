hold = find_program('hold.sh')
layouts = files('layouts.sh')

# For each NAME.txt, the command that prints it.
facts = {'symbols': [files('symbols.sh'), libheddle, plugins]}
foreach name : ['plugin-abi', 'c-api', 'cpp-api', 'wire-structs']
  facts += {name: [layouts, name]}
endforeach

wire_core = executable(
  'wire-core',
  'wire_core.cpp',
  '../fuzz/relay.cpp',
  '../fuzz/stage.cpp',
  cpp_args: '-DHEDDLE_MOCK_FOLDER="@0@"'.format(meson.current_build_dir() / '../fuzz'),
  include_directories: [core_include, '..'],
  link_with: mock_plugin,
  dependencies: [heddle_dep, fmt_dep],
  override_options: ['optimization=0'],
)
wire_shm = executable(
  'wire-shm',
  'wire_shm.cpp',
  objects: shm_plugin.extract_all_objects(recursive: false),
  include_directories: [public_include, shm_include],
  dependencies: fmt_dep,
)
wire_tcp = executable('wire-tcp', 'wire_tcp.cpp', include_directories: [public_include, tcp_include])
facts += {'wire-core': [wire_core], 'wire-shm': [wire_shm], 'wire-tcp': [wire_tcp]}
if have_verbs
  wire_verbs = executable(
    'wire-verbs',
    'wire_verbs.cpp',
    include_directories: [public_include, verbs_include],
    link_with: verbs_parts,
  )
  facts += {'wire-verbs': [wire_verbs]}
endif
if have_ofi
  wire_ofi = executable(
    'wire-ofi',
    'wire_ofi.cpp',
    objects: ofi_plugin.extract_all_objects(recursive: false),
    include_directories: [public_include, '../../providers/ofi'],
    dependencies: [fabric_dep, fmt_dep, threads_dep],
  )
  facts += {'wire-ofi': [wire_ofi]}
endif

updates = []
foreach name, command : facts
  arguments = [meson.current_source_dir() / name + '.txt', command]
  test('baseline of ' + name, hold, args: ['check', arguments], env: compilers_env, suite: 'baselines', timeout: 120)
  updates += run_target('update-' + name, command: [hold, 'update', arguments], env: compilers_env)
endforeach
alias_target('update-baselines', updates)
test('baselines tell growth from a break', find_program('hold-test.sh'), suite: 'baselines')
