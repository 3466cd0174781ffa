#!/usr/bin/env bash
# Each C header stands alone, and heddle.h is clean in C11 and C++ beside the other public headers, in either order.
#
# Usage: headers.sh     CC and CXX name the compilers.
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"
include=$(dirname "$0")/../../core/include
in_c="${CC:-cc} -x c -std=c11 -Wstrict-prototypes -Wredundant-decls"
in_cpp="${CXX:-c++} -x c++ -std=c++20"

# compiles COMMAND HEADER...
compiles() {
  local compiler
  read -ra compiler <<<"$1"
  printf '#include <heddle/%s>\n' "${@:2}" >"$scratch/source"
  run "${compiler[@]}" -pedantic -Wall -Wextra -Wundef -Werror -fsyntax-only -I"$include" "$scratch/source"
  ((status == 0)) || fail "these do not compile: ${*:2}"
}

for header in "$include"/heddle/c/*.h; do
  compiles "$in_c" "c/${header##*/}"
  expect_contains "$(<"$include/heddle/heddle.h")" "#include \"heddle/c/${header##*/}\""
done
compiles "$in_c" heddle.h provider.h
compiles "$in_c" provider.h heddle.h
compiles "$in_c" provider_packets.h provider_routes.h heddle.h
compiles "$in_cpp" heddle.h provider.h provider_packets.h provider_routes.h heddle.hpp
