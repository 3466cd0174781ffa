#!/usr/bin/env bash
# Rails in info, doctor and the benchmarks, and doctor --full. Runs on the software NIC with hosts/rails.toml.
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"
export HEDDLE_PROVIDER=verbs

run "$heddle" info --json
expect_json '[.rails[] | .name, .numa_node, .spare] == ["mlx5_2/1", 0, false, "mlx5_1/1", 0, false, "mlx5_0/1", 1, true]'
run "$heddle" info --set rails.count=1
expect_contains "$stdout" $'  verbs mlx5_2/1: in use, 100 Gb/sec (4X EDR), NUMA node 0\n  verbs mlx5_1/1: spare'

run "$heddle" doctor --full --json --timeout 40
expect_status 0
expect_finding mlx5_0/1 rail ok 'spare, 100 Gb/sec.*NUMA node 1'
for card in 0 1 2; do expect_finding "mlx5_$card" relaxed_order ok 'none of'; done
expect_finding mlx5_0 failed_device note '^not checked: '
expect_json 'all(.findings[]; .device != "mlx5_3" or .step != "relaxed_order")'
for path in mlx5 generic; do
  for card in 0 1 2; do expect_findings "verbs ($path)" "mlx5_$card/1" "$transfers, atomics ok"; done
  expect_findings "verbs ($path)" all "$transfers, atomics ok, striping ok"
  expect_finding all connect ok "on the $path path"
done
expect_finding all striping ok '^3 of 3 rails.*mlx5_0/1 [1-9]'
findings=$(jq -c .findings <<<"$stdout")
run cat "$(jq -r .report <<<"$stdout")"
expect_json ".findings == $findings and (.rails | length) == 3 and .devices[0].details.firmware != null"

# bw OPTION...: long enough for lanes to open, however slow the host is.
bw() {
  local count
  for count in 20 200 2000 20000; do
    run "$heddle" bw --local -s 256K -t 4 -n "$count" --warmup 0 "$@"
    expect_status 0
    [[ $stdout != *'"rails": "2"'* && $stdout != *'at the end: 2'* || $stdout =~ (\"share\":\ 0\.0,|\ 0\.0%) ]] || break
  done
}
# A long send counts at the server, and a put at the client.
for op in send put; do
  bw --op "$op" --json -i 1 -m 1024 -S 1 --bind 127.0.0.1
  # shellcheck disable=SC2016
  expect_json '.details.rails == "2" and [.rails[] | .device, .failures] == ["mlx5_2/1", 0, "mlx5_1/1", 0]
    and all(.rails[]; .share > 0 and .peer_device == .device) and (([.rails[].share] | add) - 1 | fabs) < 1e-9
    and ([.rails[].striped_bytes] | add) <= (.results[0] | .bytes * .iterations)'
done
bw
expect_contains "$stdout" 'Rails in use at the end: 2. Shares of the striped bytes: mlx5_2/1 '
run "$heddle" bw --local -s 256K -n 20 -d mlx5_1 --json
expect_json "$sound"' and .details.rails == "1"'
