#!/usr/bin/env bash
# One field case, through the heddle command. Runs on the software NIC, with hosts/CASE.toml.
#
# Usage: hosts.sh CASE
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"
export HEDDLE_PROVIDER=verbs
queues='open ok, protection_domain ok, port ok, completion_queue ok, queue_pair ok, registration ok'
healthy="$queues, loopback ok, mlx5_self_test ok, odp note, $transfers"
briefly=(-s 100000 -n 2 --verify --json)

# expect_run_on DEVICE [OPTION...]
expect_run_on() {
  run "$heddle" bw --local "${briefly[@]}" --set log.level=info "${@:2}"
  expect_status 0
  expect_json ".device == \"$1\" and .results[0].verified"
}

# expect_refusal TEXT OPTION...
expect_refusal() {
  run "$heddle" bw --local "${briefly[@]}" "${@:2}"
  expect_error 1 "$1"
}

case_H1() {
  run "$heddle" info --json
  expect_json '.choice.remote | .device == "mlx5_11" and (.reason | contains("active InfiniBand"))'
  expect_device iwarp_down '.details.ports[0].state == "down"'
  expect_device iwarp_up '(.usable | not) and (.problem | contains("ofi:verbs")) and .details.ports[0].state == "active"'
  expect_run_on mlx5_11
  expect_contains "$stderr" 'chose mlx5_11 port 1: active InfiniBand'
  expect_contains "$stderr" 'passed over iwarp_up: iWARP'

  run "$heddle" info --json -d mlx5_1
  expect_json '[.devices[].name] == ["mlx5_1"] and .choice.remote.device == "mlx5_1"'
  expect_run_on mlx5_1 --set verbs.device=mlx5_1
  local known='iwarp_down, iwarp_up, mlx5_1, mlx5_11' name
  run "$heddle" doctor -d mlx5
  expect_error 1 "no device named 'mlx5'; with provider = verbs, this host has $known"
  run "$heddle" doctor --json --set verbs.device=mlx5
  expect_status 1
  expect_finding "" settings failed "verbs.device is mlx5, but the devices are $known"
  expect_refusal mlx5_11 --set verbs.device=mlx5
  for name in iwarp_down iwarp_up; do expect_contains "$stderr" "$name"; done

  run "$heddle" doctor --json
  expect_status 0
  expect_findings verbs mlx5_11 "$healthy"
  expect_finding iwarp_up device note ofi:verbs
}

case_H2() {
  run env LC_ALL=C cat "$SYSFS_PATH/class/infiniband/unplugged/ports/1/rate"
  expect_error 1 'Invalid argument'
  run "$heddle" info --json
  expect_status 0
  expect_device unplugged '.details.ports[0] | .state == "down" and .rate == "unknown"'
  expect_device unmanaged '.details.ports[0] | .state == "init" and (.problem | contains("no subnet manager runs"))'
  expect_device unmanaged '.details.ports[0].rate == "unknown"'
  expect_device good '.details.ports[0] | [.state, .link_layer, .rate, .mtu] ==
    ["active", "InfiniBand", "200 Gb/sec (4X HDR)", "2048"]'
  run "$heddle" info
  expect_contains "$stdout" 'port 1   state: down   link_layer: InfiniBand   rate: unknown'

  run "$heddle" doctor --json
  expect_status 0
  expect_finding unplugged port warning 'link is down' cable
  expect_finding unmanaged port warning 'no subnet manager runs' opensm
  expect_findings verbs good "$healthy"
  run "$heddle" doctor --json -d unmanaged
  expect_status 1
  expect_run_on good
}

case_H3() {
  # Low enough to tempt a wrong guess, and without the privilege that lifts it.
  local limited=(prlimit --memlock=4194304) versions
  ((EUID != 0)) || limited+=(setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
  versions="errno 22., with kernel $(uname -r | tr + .), firmware 12.17.2020 and libibverbs 1[.][0-9.]+$"
  run "${limited[@]}" "$heddle" doctor --json --set verbs.receive_queue=1024
  expect_status 1
  expect_findings verbs old "open ok, protection_domain ok, port ok, completion_queue failed"
  expect_finding old completion_queue failed "^cannot create a completion queue on old: Invalid argument .$versions" \
    'rdma-core is newer'
  expect_finding no_domain protection_domain failed 'allocate a protection domain.*errno 22'
  expect_finding no_pair queue_pair failed 'create a queue pair.*errno 22'
  expect_finding "" locked_memory warning 'the limit is 4 MiB' 'ulimit -l'
  # ENOMEM, for more than the limit and for less.
  expect_finding no_pages registration failed 'locked-memory limit is 4 MiB.* more needed' 'ulimit -l'
  run "${limited[@]}" "$heddle" doctor --json -d no_pages
  expect_finding no_pages registration failed '^(?!.*locked).*errno 12' dmesg

  export HEDDLE_PROVIDER=auto HEDDLE_VERBS_DEVICE=old
  run "$heddle" info --json
  expect_json '.choice.remote | .provider != "verbs" and
    any(.passed_over[]; .provider == "verbs" and (.reason | contains("cannot create a completion queue on old")))'
  start_server bw -P verbs,tcp
  run "$heddle" bw "127.0.0.1:$port" "${briefly[@]}"
  expect_json '.provider == "tcp"'
  expect_contains "$stderr" 'auto passed over an RDMA card and took tcp'
  expect_contains "$stderr" 'cannot create a completion queue on old'
}

case_H4() {
  run "$heddle" info --json
  expect_device empty_mask '.usable and .details.odp == "no" and .details.odp_lacks == "send, write, read"'
  expect_device full_mask '.details.odp == "yes"'
  run "$heddle" doctor --json
  expect_status 0
  expect_finding empty_mask odp note 'pinned: it claims on-demand paging, but lacks it for send, write, read$'
  expect_finding no_reads odp note 'lacks it for read$'
  expect_finding full_mask odp ok 'paged on demand arrived intact'
  run "$heddle" doctor --json -d no_reads --set memory.odp=on
  expect_status 1
  expect_finding no_reads settings failed 'lacks on-demand paging for read'

  local device
  for device in empty_mask no_reads; do
    expect_run_on "$device" --op get --set "verbs.device=$device"
    expect_contains "$stderr" "$device pins memory"
  done
  expect_refusal 'lacks on-demand paging for read' --set verbs.device=no_reads --set memory.odp=on
  expect_run_on full_mask --op get --set memory.odp=on
  expect_contains "$stderr" "full_mask pages the application's memory on demand"
}

# expect_gids SERVER_DEVICE SERVER_INDEX CLIENT_DEVICE CLIENT_INDEX [CLIENT_OPTION...]
expect_gids() {
  start_server bw --set "verbs.device=$1" --set log.level=info
  run "$heddle" bw "127.0.0.1:$port" "${briefly[@]}" --set "verbs.device=$3" --set log.level=info "${@:5}"
  expect_status 0
  expect_contains "$stderr" "chose $3 port 1: active, GID $4 ("
  collect server "$server"
  expect_status 0
  expect_contains "$stderr" "chose $1 port 1: active, GID $2 ("
}

case_H5() {
  run "$heddle" info --json
  expect_device left '[.details.ports[0].gids[] | .index, .type] ==
    [0, "RoCE v1", 1, "RoCE v2", 4, "RoCE v1", 5, "RoCE v2"] and .details.ports[0].gids[3].gid == "192.0.2.1"'
  expect_device right '[.details.ports[0].gids[].index] == [6, 7, 9]'
  expect_device infiniband '.details.ports[0].reason | contains("no GID needed")'
  expect_gids left 5 right 7
  expect_gids left 5 right 9 --bind 127.0.0.2
  expect_gids six_left 3 six_right 1

  local good='0 (fe80::1, RoCE v1), 1 (fe80::1, RoCE v2), 4 (192.0.2.1, RoCE v1), 5 (192.0.2.1, RoCE v2)'
  expect_refusal "verbs.gid_index is 2, but the good entries are $good" --set verbs.device=left --set verbs.gid_index=2
  run "$heddle" doctor -d left --set verbs.gid_index=2
  expect_status 1
  expect_contains "$stdout" "$good"
  run "$heddle" doctor --json -d right
  expect_findings verbs right "$healthy"
  expect_run_on infiniband
}

case_H9() {
  run "$heddle" info --json
  expect_json '[.devices[] | {(.name): [.details.iommu, .details.numa_node]}] | add ==
    {lazy: ["DMA-FQ", "1"], strict: ["DMA", "0"], passed: ["identity", null], bare: ["none", null]}'
  run "$heddle" doctor --json
  expect_status 0
  expect_finding lazy iommu warning 'translates for the card .DMA-FQ' 'buffers fresh.*iommu=pt'
  expect_finding strict iommu warning 'translates for the card .DMA.,'
  expect_finding passed iommu ok identity
  expect_finding bare iommu ok 'no IOMMU'
  expect_finding lazy numa warning 'on node 1, but this process runs only on node 0 .distance 21' cpunodebind=1
  expect_finding strict numa ok 'on node 0'
}

# The later steps, on devices that stop answering themselves.
case_steps() {
  run "$heddle" doctor --json --set verbs.ack_timeout=10
  expect_status 1
  expect_findings verbs mute "$queues, loopback failed"
  expect_finding mute loopback failed 'generic path failed its self-test on mute port 1 at a send' 'error counters'
  expect_findings verbs tiring "$queues, loopback ok, mlx5_self_test failed, odp failed"
  expect_finding tiring mlx5_self_test failed 'mlx5 path failed its self-test' 'verbs.path = .generic'
  expect_finding tiring odp failed 'does not answer' 'memory.odp = .off'
  expect_findings verbs modest "$queues, loopback ok, mlx5_self_test note, odp note, $transfers"
}

"case_$1"
