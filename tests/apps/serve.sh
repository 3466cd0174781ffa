#!/usr/bin/env bash
# --serve takes many clients at once, within its memory, and outlives those that die or stall.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export HEDDLE_PROVIDER=shm

start_server bw --serve --max-memory 3M --timeout 1 --json
expect_contains "$(<server.err)" "memory 3 MiB and 1024 connections for all clients"
client=(127.0.0.1 -p "$port")

start_long() {
  start long "$heddle" bw "${client[@]}" -s 2M -D 100 -e
  eventually grep -q iterations long.out
}
has_room() { "$heddle" bw "${client[@]}" -s 2M -n 1 &>/dev/null; }

start_long
run "$heddle" pingpong "${client[@]}" -n 7 --verify
expect_status 0
run "$heddle" bw "${client[@]}" -s 256K -q 2 --threads 2 -n 5
expect_status 0
run "$heddle" bw "${client[@]}" -s 2M
expect_error 1 "the server is busy: the run needs 2 MiB of buffers, and"
run "$heddle" bw "${client[@]}" -s 4M
expect_error 1 "above the limit of 3 MiB"

kill -KILL "$started"
eventually grep -q "lost the client" server.err
eventually has_room

start_long
kill -STOP "$started"
eventually grep -q "nothing has moved for 1 s while serving" server.err
eventually has_room
kill -KILL "$started"

has_lines() { (($(wc -l <server.out) == $1)); }
eventually has_lines 4
expect_equal "$(jq -c '[.test, .results[0].iterations]' server.out | tr -d '\n')" '["pingpong",7]["bw",20]["bw",1]["bw",1]'
has_no_guests() { (($(find "/proc/$server/task" -mindepth 1 -maxdepth 1 | wc -l) == 1)); }
eventually has_no_guests

# Without --serve, a second client is told why it is not served.
start_server bw
client=(127.0.0.1 -p "$port")
start_long
run "$heddle" bw "${client[@]}"
expect_error 1 "With --serve it takes many"
