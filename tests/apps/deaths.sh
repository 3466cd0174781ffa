#!/usr/bin/env bash
# A side that dies or stops in mid-run is an error on the other, and leaves no process behind.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export HEDDLE_PROVIDER=tcp

start_client() {
  start client "$@" -D 100
  client=$started
  eventually grep -q iterations client.out
}

children_of() { sed -ns 's/^\([0-9]*\) (heddle) . '"$1"' .*/\1/p' /proc/[0-9]*/stat 2>/dev/null || true; }
cpus_of() { sed -n 's/^Cpus_allowed_list:[[:space:]]*//p' "/proc/$1/status"; }

start_server bw
start_client "$heddle" bw 127.0.0.1 -p "$port"
kill -KILL "$server"
collect client "$client"
expect_error 1 "lost the server"

start_server bw
start_client "$heddle" bw 127.0.0.1 -p "$port" --op put
kill -KILL "$client"
collect server "$server"
expect_error 1 "lost the client"

start_server pingpong
start_client "$heddle" pingpong 127.0.0.1 -p "$port" --timeout 2
kill -STOP "$server"
collect client "$client"
expect_error 1 "nothing has moved for 2 s"
kill -KILL "$server"

start_client "$heddle" pingpong --local
side=$(children_of "$client")
[[ $(cpus_of "$client")/$(cpus_of "$side") =~ ^([0-9]+)/([0-9]+)$ ]] || fail "each side should have one CPU"
(($(nproc) == 1 || BASH_REMATCH[1] != BASH_REMATCH[2])) || fail "the sides share a CPU"
kill -KILL "$side"
collect client "$client"
expect_error 1 "the server process was killed by signal 9"

# The side is stopped, so that it cannot end by noticing that its peer is gone.
for signal in INT KILL; do
  start_client env --default-signal=INT "$heddle" bw --local
  side=$(children_of "$client")
  kill -STOP "$side"
  kill "-$signal" "$client"
  collect client "$client"
  expect_status $((128 + $(kill -l "$signal")))
  eventually has_ended "$side"
done
