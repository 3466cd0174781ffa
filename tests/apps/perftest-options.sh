#!/usr/bin/env bash
# perftest's device options reach the device, and the header says what was used. Runs on hosts/options.toml.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

# They rule out shm, which `auto` would take.
run "$heddle" bw --local -n 5 --verify -d mlx5_1 -i 1 -x 2 -m 1024 -I 64 -S 3 --tclass=96 --odp --set memory.odp=off --json
expect_status 0
expect_json '[.provider, .device] == ["verbs", "mlx5_1"]'
expect_json '.details | [.port, .gid_index, .mtu, .service_level, .traffic_class] == ["1", "2", "1024", "3", "96"]'
expect_json '.details | .odp == "on" and (.inline | tonumber < 200)'
run "$heddle" pingpong --local -n 5 -d mlx5_1
expect_contains "$stdout" "gid_index 3, gid 192.0.2.1"
run "$heddle" pingpong --local -d mlx5_0 --odp
expect_contains "$stderr" "memory.odp"
((status != 0)) || fail "--odp was ignored on a device that lacks it"

# The server's MTU is the smaller.
start_server pingpong --mtu=512
run "$heddle" pingpong 127.0.0.1 -p "$port" -n 5 --ib-dev=mlx5_0
expect_status 0
expect_contains "$stdout" "provider verbs, path mlx5, device mlx5_0"
expect_contains "$stdout" "mtu 512"

run "$heddle" bw --local -P verbs -d mlx5_9
expect_contains "$stderr" "mlx5_0"
((status != 0)) || fail "an unknown device was accepted"
run "$heddle" bw --local -i 2
expect_contains "$stderr" "port"
((status != 0)) || fail "an unknown port was accepted"
