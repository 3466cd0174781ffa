#!/usr/bin/env bash
# heddle doctor HOST. Runs on the software NIC, with hosts/path.toml.
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"

# check OPTION...
check() { run "$heddle" doctor "127.0.0.1:$port" --json --set verbs.ack_timeout=10 "$@"; }
stop_server() { kill -KILL "$server" && collect server "$server"; }

start_server doctor --serve -P shm,verbs --set verbs.device=server --set verbs.ack_timeout=10
check -P shm,verbs,tcp --set verbs.device=sound
expect_status 0
expect_findings "" "" "lookup ok, control ok"
expect_findings shm memory "$transfers"
expect_findings "verbs (mlx5)" sound "$transfers"
expect_findings "verbs (generic)" sound "$transfers"
expect_findings tcp "" "connect note"

expect_lacks "$(<server.err)" 'heddle: bw on :'

# A card that is named is all that is tried, and must be usable.
check -P shm,verbs -d sound --set verbs.path=generic
expect_status 0
expect_findings shm memory ""
for wrong in verbs.device=absent_9 verbs.port=7; do
  check -P shm,verbs --set "$wrong"
  expect_status 1
  expect_findings shm memory "$transfers"
  expect_findings verbs "" "connect failed"
done

# H8: the control socket works, but every packet of the card's is lost.
generic=(-P verbs --set verbs.path=generic)
check "${generic[@]}" -d cut_off
expect_status 1
expect_findings "verbs (generic)" "" "connect failed"
expect_finding "" connect failed '127.0.0.1.*failed its first read.*device cut_off.*GID fe80.*MTU 4096' 'one fabric'

# A switch with a smaller MTU than both ports. The remedy works.
check "${generic[@]}" -d narrow_switch
expect_status 1
expect_finding "" send failed '^8 bytes arrive, but larger transfers do not.*MTU 4096' verbs.mtu=1024
check "${generic[@]}" -d narrow_switch --set verbs.mtu=1024
expect_status 0

check "${generic[@]}" -d roce
expect_status 1
expect_finding "" connect failed 'InfiniBand.*cannot reach the peer on RoCE v2' verbs.gid_index

stop_server
check -P shm
expect_status 1
expect_finding "" control failed 'Connection refused' 'heddle doctor --serve'

# The servers of one test, which take either. This one lacks shm.
for test in bw pingpong; do
  start_server "$test" --serve -P verbs --set verbs.device=server
  check -P shm,verbs --set verbs.path=mlx5 --set verbs.device=sound
  expect_status 0
  expect_findings shm "" "connect note"
  expect_findings "verbs (mlx5)" sound "$transfers"
  expect_finding sound connect ok 'path mlx5.*mtu 4096'
  check -P shm
  expect_status 1
  expect_finding "" providers failed 'no provider works on both sides'
  stop_server
done

# A server that will not have us, and one that is stopped.
start_server pingpong -P shm
check -P shm,verbs
expect_status 1
expect_finding "" connect failed 'the server runs .heddle pingpong'
expect_json '[.findings[] | select(.verdict == "failed")] | length == 1'
kill -STOP "$server"
check -P shm --timeout 0.1
expect_finding "" control failed 'took more than its timeout'
stop_server

# No resolver is asked for a name with an empty label.
run "$heddle" doctor no..name --json
expect_status 1
expect_findings "" "" "lookup failed"
