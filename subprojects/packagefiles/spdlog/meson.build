# spdlog ships no Meson files. It is used as headers alone, on the same fmt as the rest of the build.
project('spdlog', 'cpp', version: '1.13.0')

meson.override_dependency('spdlog', declare_dependency(
  include_directories: include_directories('include', is_system: true),
  compile_args: '-DSPDLOG_FMT_EXTERNAL',
  dependencies: [dependency('fmt'), dependency('threads')],
))
