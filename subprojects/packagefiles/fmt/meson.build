# fmt ships no Meson files. Used as headers alone, it leaves no library to install beside the plugins.
project('fmt', version: '10.2.0')

meson.override_dependency('fmt', declare_dependency(
  include_directories: include_directories('include', is_system: true),
  compile_args: '-DFMT_HEADER_ONLY',
))
