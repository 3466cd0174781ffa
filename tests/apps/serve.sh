#!/usr/bin/env bash
# --serve takes many clients at once, within its memory, and outlives those that die or stall.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export HEDDLE_PROVIDER=shm

start_server bw --serve --max-memory 80M --timeout 3 --json
expect_contains "$(<server.err)" "memory 80 MiB and 1024 connections for all clients"
client=(127.0.0.1 -p "$port")

start_long() {
  start long "$heddle" bw "${client[@]}" -s 24M -t 1 -D 100 -e "$@"
  eventually grep -q iterations long.out
}
has_room() { "$heddle" bw "${client[@]}" -s 24M -n 1 &>/dev/null; }
# A run's results are printed once its memory is free.
has_lines() { (($(wc -l <server.out) == $1)); }

start_long
run "$heddle" pingpong "${client[@]}" -n 7 --verify
expect_status 0
eventually has_lines 1
run "$heddle" bw "${client[@]}" -s 256K -t 4 --threads 2 -n 10
expect_status 0
eventually has_lines 2
run "$heddle" bw "${client[@]}" -s 24M
expect_error 1 "the server is busy: the run needs 41 MiB, and"
run "$heddle" bw "${client[@]}" -s 8 -q 9
expect_error 1 "needs 83 MiB with its queues, above the limit of 80 MiB"

kill -KILL "$started"
eventually grep -q "lost the client" server.err
eventually has_room
eventually has_lines 3

# The server sees no get, and yet can tell these from none.
run "$heddle" pingpong "${client[@]}" --op get -D 3.5 --warmup 0 -e
expect_status 0
eventually has_lines 4
start_long --op put
kill -STOP "$started"
eventually grep -q "nothing has moved for 3 s while serving" server.err
eventually has_room
kill -KILL "$started"

eventually has_lines 5
expect_equal "$(jq -c 'select(.op != "get") | [.test, .results[0].iterations]' server.out | tr -d '\n')" '["pingpong",7]["bw",20]["bw",1]["bw",1]'
has_no_guests() { (($(find "/proc/$server/task" -mindepth 1 -maxdepth 1 | wc -l) <= 2)); } # a sanitizer may have a thread
eventually has_no_guests

# Without --serve, a second client is told why it is not served.
start_server bw
client=(127.0.0.1 -p "$port")
start_long
run "$heddle" bw "${client[@]}"
expect_error 1 "With --serve it takes many"
