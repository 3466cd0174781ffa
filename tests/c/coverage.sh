#!/usr/bin/env bash
# The library exports exactly the functions that heddle.h declares. The tests call each in earnest, and misuse.c calls
# each that takes a pointer. Calls are seen as they are made: the dynamic loader binds a function at its first.
#
# Usage: coverage.sh LIBRARY TEST_PROGRAM SOFTNIC|absent C_COMPILER...
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"
include=$(dirname "$0")/../../core/include
library=$1
program=$2
softnic=$3
shift 3
rig=()
export LC_ALL=C
unset LD_BIND_NOW

"$@" -E -P -I"$include" "$include/heddle/heddle.h" | grep -o '\bheddle_[a-z0-9_]*(' | tr -d '(' | sort >"$scratch/declared"

# expect_declared WHAT: standard input names every declared function, and no other.
expect_declared() {
  run diff "$scratch/declared" <(sort -u)
  ((status == 0)) || fail "the functions that are declared (<) are not those that $1 (>)"
}

# call ARGUMENT...: runs the tests, and leaves the functions that they called in the file `called`.
call() {
  rm -f "$scratch"/loader.*
  run "${rig[@]}" env HEDDLE_PROVIDER=shm LD_DEBUG=bindings LD_DEBUG_OUTPUT="$scratch/loader" "$program" "$@"
  sed -n "s/.*binding file [^ ]*.*\/${program##*/} \[0\] to .*libheddle.* symbol .\(heddle_[a-z0-9_]*\).*/\1/p" \
    "$scratch"/loader.* >"$scratch/called"
}

expect_declared "are exported" < <(nm --dynamic --defined-only "$library" | sed -n 's/.* T \(heddle_[^@]*\).*/\1/p')

call --only nothing.c
expect_contains "$stderr" "no test"
[[ ! -s $scratch/called ]] || fail "functions are bound without being called, so this test can tell nothing"

if [[ $softnic == absent ]]; then
  grep -E '^heddle_(packet|rule)_' "$scratch/declared" >"$scratch/called"
else
  rig=("$softnic" --host "$(dirname "$0")/../packets/host.toml" --)
  call --only packets.c
  expect_status 0
  rig=()
fi
mv "$scratch/called" "$scratch/for-packets"
call --except misuse.c
expect_status 0
expect_declared "the tests call" < <(cat "$scratch/called" "$scratch/for-packets")

call --only misuse.c
expect_status 0
printf '%s\n' heddle_version heddle_code_name heddle_may_have_run >>"$scratch/called"
expect_declared "misuse.c calls" <"$scratch/called"
