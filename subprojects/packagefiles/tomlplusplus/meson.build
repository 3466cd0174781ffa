# Replaces toml++'s own, whose shared library is not installed with ours. It is used as headers alone.
project('tomlplusplus', version: '3.4.0')

meson.override_dependency('tomlplusplus', declare_dependency(
  include_directories: include_directories('include', is_system: true),
))
