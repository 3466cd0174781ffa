#!/usr/bin/env bash
# Prints what a compiler makes of some headers. It asks GCC, whichever built Heddle, since compilers spell types
# differently. Nothing is listed by hand, so nothing new can be overlooked.
#
# Usage: layouts.sh plugin-abi|c-api|cpp-api|wire-structs
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$0")/../.."
if ! gcc -dM -E -x c++ /dev/null 2>/dev/null | awk '/__GNUG__/ { gcc = 1 } /__clang__/ { other = 1 } END { exit !gcc || other }'; then
  echo "SKIP: the layouts are read with g++" >&2
  exit 77
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# types NAMES GCC_OPTION...: of the source on standard input.
types() {
  gcc -Icore/include -gdwarf-5 -fno-eliminate-unused-debug-{types,symbols} "${@:2}" -c - -o "$scratch/probe.o"
  readelf --debug-dump=info "$scratch/probe.o" | awk -v wanted="$1" -f tests/baselines/layouts.awk
}

cpp_types() {
  types "$1" -Icore/src -Iproviders -femit-class-debug-always -std=c++20 -x c++ |
    sed -E 's/, 18446744073709551615>/>/g; s/(__cxx11::)?basic_(string|string_view)<char, [^>]*>(, [^>]*>)? >/\2/g'
}

# Its types, its functions, and the macros that stand for a number or a text.
c_header() {
  local source
  source=$(printf '#include <%s>\n' "$@")
  types '^(heddle|HEDDLE)_' -std=c11 -aux-info "$scratch/functions" -x c <<<"$source" | grep -v '^\(.*\) is \1$'
  sed -En 's/^.*\*\/ extern (.*[ *])(heddle_\w+) (\(.*\));$/\2 is \1\3/p' "$scratch/functions"
  gcc -Icore/include -dM -E -x c - <<<"$source" |
    sed -En '/_API |_VERSION/d; s/^#define (HEDDLE_\w+) (.+)/\1 = \2/p' | sort
}

case $1 in
  plugin-abi) c_header heddle/provider_{packets,routes,device_memory}.h heddle/domain.h ;;
  c-api) c_header heddle/heddle.h ;;
  cpp-api)
    # Operation<void> stands for the other instances, which come and go with inline code.
    printf '#include "%s"\n' core/include/heddle/*.hpp | cpp_types '^heddle::' | grep -vP '^heddle::Operation<(?!void>)'
    ;;
  wire-structs)
    # Active and Half do not travel as they are.
    printf '#include "%s"\n' wire/messages.hpp rpc/wire.hpp shm/layout.hpp |
      cpp_types '^heddle::(detail::wire|rpc::wire|shm)::' | grep -Ev '::(Active|Half)[. ]'
    ;;
  *) exit 2 ;;
esac | awk '!seen[$0]++'
