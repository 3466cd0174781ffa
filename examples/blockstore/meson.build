blockstore_client = static_library('blockstore-client', 'client.cpp', dependencies: heddle_dep)
blockstore_include = include_directories('.')
blockstore_exe = executable(
  'blockstore',
  'disk.cpp',
  'load.cpp',
  'main.cpp',
  'report.cpp',
  'server.cpp',
  link_with: blockstore_client,
  dependencies: [
    heddle_dep,
    threads_dep,
    dependency('CLI11', include_type: 'system'),
    dependency('nlohmann_json', include_type: 'system'),
  ],
)
