#!/usr/bin/env bash
# Stock raw_ethernet_bw, from one port of the software NIC to another. It opens no socket.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/../apps/common.sh"
# shellcheck source=tests/softnic/skip.sh
source "$tests/../softnic/skip.sh"
need raw_ethernet_bw stdbuf

alpha=02:00:00:00:00:01 beta=02:00:00:00:00:02

expect_frames() {
  expect_status 0
  [[ $stdout =~ $'\n'\ +$1\ +500\  ]] || fail "expected a result for 500 frames of $1 bytes"
}

# pair SIZE OPTION...: the server ends only once it has had every frame. -F lets the CPU's frequency vary.
pair() {
  local common=(-F -n 500 -s "$@") server
  start server stdbuf -oL timeout 60 raw_ethernet_bw --server -d beta -B $beta -E $alpha "${common[@]}"
  server=$started
  eventually grep -q '#bytes' server.out
  # It posts its receives only after that line, so a first client may be too early.
  for _ in 1 2 3; do
    run timeout 60 raw_ethernet_bw --client -d alpha -B $alpha -E $beta "${common[@]}"
    expect_frames "$1"
    ! has_ended "$server" || break
  done
  collect server "$server"
  expect_frames "$1"
}

pair 64
pair 1500 -J 10.0.0.2 -j 10.0.0.1 -K 5000 -k 5001
pair 512 -J 10.0.0.2 -j 10.0.0.1 -K 5000 -k 5001 --tcp
