# Name, program, arguments, and what else it runs.
counts = []
if have_softnic and have_mlx5_path
  instructions_exe = executable(
    'count-heddle',
    'instructions/heddle.cpp',
    'instructions/held_clock.cpp',
    export_dynamic: true,
    dependencies: [heddle_dep, dl_dep],
  )
  alias_target('count-programs', [instructions_exe, softnic_exe, plugins])
  counts += [['instructions on the hot path', find_program('count-instructions.sh'), [meson.project_build_root()], [softnic_exe, instructions_exe]]]
endif

# The cache itself is private, so this links the core's objects.
cache_hit_exe = executable(
  'cache-hit',
  'cache_hit.cpp',
  objects: libheddle.extract_all_objects(recursive: false),
  link_whole: core_setup,
  include_directories: [public_include, core_include],
  dependencies: core_deps,
)
counts += [['the cost of a cache hit', needs_userfaultfd, [files('hit-cost.sh'), cache_hit_exe]]]

gpu_pipeline_exe = executable(
  'gpu-pipeline',
  'gpu_pipeline.cpp',
  objects: libheddle.extract_all_objects(recursive: false),
  link_whole: core_setup,
  include_directories: [public_include, core_include],
  dependencies: core_deps,
)
if have_softnic
  # The core that it holds is not beside the plugins.
  test(
    'the pipeline beside a bare copy',
    softnic_exe,
    args: ['--gpu', '--', gpu_pipeline_exe, '3000000'],
    env: {'HEDDLE_PLUGIN_PATH': meson.project_build_root() / 'domains/cuda'},
    depends: plugins,
    suite: 'bench',
  )
endif

crowd_exe = executable('crowd', 'crowd.cpp', 'footprint.cpp', export_dynamic: true, dependencies: [heddle_dep, dl_dep])
foreach provider, peers : {'tcp': '1000'} + (have_ofi ? {'ofi:tcp': '250'} : {})
  name = 'the cost of idle peers on ' + provider.replace(':', ' ')
  counts += [[name, find_program('crowd-cost.sh'), [crowd_exe, provider, peers]]]
endforeach

foreach count : counts
  if get_option('optimization') in ['2', '3'] and not get_option('b_coverage')
    test(count[0], count[1], args: count[2], depends: plugins + count.get(3, []), suite: 'bench', is_parallel: false, timeout: 300)
  else
    # Not a failure even in CI, since no rig is missing: the count would mean nothing.
    skip = 'echo "SKIP: instructions are counted in optimised builds without instrumentation"; exit 77'
    test(count[0], find_program('sh'), args: ['-c', skip], suite: 'bench')
  endif
endforeach

if have_softnic
  reuse_exe = executable(
    'reuse',
    'reuse.cpp',
    export_dynamic: true,
    dependencies: [heddle_dep, threads_dep, dl_dep, ibverbs_dep.partial_dependency(compile_args: true)],
  )
  test(
    'a reused buffer registers once',
    needs_userfaultfd,
    args: [softnic_exe, '--', reuse_exe],
    depends: plugins,
    suite: 'bench',
    is_parallel: false,
    timeout: 300,
  )
endif

executable('call-latency', 'call_latency.cpp', dependencies: [heddle_dep, threads_dep])
executable('shared-cpu', 'shared_cpu.cpp', dependencies: [heddle_dep, threads_dep])

request_cost_exe = executable('request-cost', 'request_cost.cpp', dependencies: [heddle_dep, threads_dep])
timed = {'depends': plugins, 'suite': 'bench', 'is_parallel': false, 'timeout': 300}
test('a region for each request, or a slice', request_cost_exe, args: 'tcp', kwargs: timed)
match_cost_exe = executable('match-cost', 'match_cost.cpp', dependencies: [heddle_dep, threads_dep])
test('matching among 100,000', match_cost_exe, kwargs: timed)

if build_apps
  subdir('versus')
endif
