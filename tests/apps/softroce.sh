#!/usr/bin/env bash
# On the kernel's RDMA stack: T1, and a device that is not mlx5. Runs in the Soft-RoCE guest.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

"$tests/client-size.sh" verbs

run "$heddle" compare -P verbs -s 65537 -n 5 --rounds 1 --verify --json
expect_status 0
expect_json "[.runs[].path] == [\"generic\", \"generic\"] and all(.runs[]; $sound and .device == \"rxe0\" and .emulated)"
expect_json '[.skipped[] | .provider, .path] == ["verbs", "mlx5"] and (.skipped[0].reason | contains("rxe0"))'

run "$heddle" capture -w "$scratch/none.pcap"
expect_error 1 "rxe0 port 1: the device has no flow steering"
