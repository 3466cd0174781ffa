#!/usr/bin/env bash
# H5 and the doctor on the kernel's RDMA stack. Runs in the Soft-RoCE guest, once tests/verbs/softroce.sh has made the
# devices `wide` and `narrow`.
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"
export HEDDLE_PROVIDER=verbs

# Both tables start with a link-local entry. That of `narrow` gets a hole, and then two routable entries.
for address in 169.254.0.2/16 169.254.0.3/16 203.0.113.2/24 198.51.100.3/24; do ip address add "$address" dev narrow0; done
ip address del 169.254.0.3/16 dev narrow0
slot_of() { grep -ls "ffff:$2" "/sys/class/infiniband/$1/ports/1/gids/"? | sed 's|.*/||'; }
has_slot() { [[ -n $(slot_of "$@") ]]; }
eventually has_slot narrow c633:6403
wide=$(slot_of wide c633:6401) narrow=$(slot_of narrow c633:6403)
((wide > 0 && narrow > wide + 1)) || fail "the tables are not as planned: slots $wide and $narrow"

start server "$heddle" bw --bind 198.51.100.1 --set verbs.device=wide --set log.level=info
server=$started
eventually grep -q 'listening on' server.err
run "$heddle" bw 198.51.100.1 --bind 198.51.100.3 -s 5000 -n 2 --verify --set verbs.device=narrow --set log.level=info
expect_status 0
expect_contains "$stderr" "chose narrow port 1: active, GID $narrow (198.51.100.3, RoCE v2), the control socket's address"
collect server "$server"
expect_status 0
expect_contains "$stderr" "chose wide port 1: active, GID $wide (198.51.100.1, RoCE v2)"

run "$heddle" doctor -d narrow --set verbs.gid_index=40
expect_status 1
expect_contains "$stdout" "verbs.gid_index is 40, but the good entries are 0 (fe80::"
expect_contains "$stdout" "$narrow (198.51.100.3, RoCE v2)"

run "$heddle" doctor -d rxe0
expect_status 0
expect_contains "$stdout" "(192.0.2.1, RoCE v2), a routable RoCE v2 entry"
for step in loopback send put get; do expect_contains "$stdout" "ok       $step "; done
