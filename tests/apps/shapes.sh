#!/usr/bin/env bash
# Both directions, many connections, threads, sleeping, pinning and warm-up, with every transfer counted and checked.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export HEDDLE_PROVIDER=shm

for op in send put get am call; do
  bw=("$heddle" bw --local --op "$op" -s "0,100,200K" -t 4 --json)
  run "${bw[@]}" -n 21 -b -q 3 --threads 2 --verify
  expect_status 0
  expect_json "$sound and [.bidirectional, .connections, .threads] == [true, 3, 2]"
  expect_json '[.results[] | select(.verified).iterations] == [252, 252, 252]'

  # The client's clock ends the server's stream too, and a window may be left half used.
  run "${bw[@]}" -D 0.02 --warmup 0 -b -q 3 --verify
  expect_status 0
  expect_json "$sound and all(.results[]; .verified and .seconds >= 0.02)"

  # Every message waits for its receive, and posts come back as full. A call that finds no room is refused instead.
  backlog=$([[ $op == call ]] && echo 64 || echo 2)
  run "${bw[@]}" -n 9 -b -e --verify --set protocol.rendezvous_threshold=0 --set protocol.backlog="$backlog"
  expect_status 0
  expect_json '.events and [.results[].iterations] == [18, 18, 18]'

  run "${bw[@]}" -n 300 -b -q 2
  expect_lacks "$stderr" warning
  expect_json "$sound and [.results[].iterations] == [1200, 1200, 1200]"

  run "$heddle" pingpong --local --op "$op" --threads 2 -e -n 30 --verify --json
  expect_json "$sound and .events and .results[0].iterations == 60"
done

# A warm-up that is asked for outlasts -n.
started_at=$SECONDS
run "$heddle" pingpong --local -n 1 --warmup 1.1 --json
expect_json '.results[0].iterations == 1'
((SECONDS > started_at)) || fail "the warm-up was shorter than it was asked to be"

switches_of() { awk '/^voluntary_ctxt_switches/ { sum += $2 } END { print sum }' "/proc/$1"/task/*/status; }
has_slept_often() { (($(switches_of "$1") > 2000)); }
last_cpu=$(sed -n 's/^Cpus_allowed_list:.*[[:space:],-]\([0-9]*\)$/\1/p' /proc/self/status)

# With that setting a wait would never sleep, but -e is the client's to choose, for both sides.
start_server pingpong --set wait.spin=1h --cpu "$last_cpu"
start client "$heddle" pingpong 127.0.0.1 -p "$port" -D 100 -e --set wait.spin=1h --cpu "$last_cpu"
for process in "$server" "$started"; do
  eventually has_slept_often "$process"
  expect_equal "$(sed -n 's/^Cpus_allowed_list:[[:space:]]*//p' "/proc/$process/status")" "$last_cpu"
done
