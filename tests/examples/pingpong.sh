#!/usr/bin/env bash
# The two ping-pong examples play each other, say why when they cannot, and the README shows the one in C++.
#
# Usage: pingpong.sh CPP_PROGRAM C_PROGRAM PROVIDER...
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"
root=$(dirname "$0")/../..
in_cpp=$1
in_c=$2
shift 2

# play SERVER CLIENT PROVIDER
play() {
  local from_server server first
  exec {from_server}< <(HEDDLE_PROVIDER=$3 exec timeout 100 "$1" listen 127.0.0.1:0)
  server=$!
  read -r -u "$from_server" first || fail "$1 did not say where it listens"
  address=${first#listening at }
  run env HEDDLE_PROVIDER="$3" timeout 100 "$2" connect "$address"
  ((status == 0)) || kill "$server" || true
  expect_status 0
  expect_equal "$stdout" "2000 hits over $3"
  expect_equal "$(cat <&"$from_server")" "2000 hits over $3"
  wait "$server" || fail "the server ended with status $?"
  exec {from_server}<&-
}

# shellcheck disable=SC2016
run diff "$root/examples/pingpong/pingpong.cpp" \
  <(sed -n '/^## In a program$/,/^```$/p' "$root/README.md" | sed '1,/^```cpp$/d; $d')
((status == 0)) || fail "the README's program is not examples/pingpong/pingpong.cpp"

for provider; do
  play "$in_cpp" "$in_c" "$provider"
  play "$in_c" "$in_cpp" "$provider"
done

for program in "$in_cpp" "$in_c"; do
  run "$program" serve "$address"
  expect_status 1
  expect_contains "$stderr" "listen|connect HOST:PORT"

  run env HEDDLE_PROVIDER=shm "$program" connect 127.0.0.1:0
  expect_status 1
  expect_contains "$stderr" "0 is no port to dial"
done
