#!/usr/bin/env bash
# What info and doctor say of GPUs, and which cards are taken for them, on the host of hosts/gpus.toml.
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"

run "$heddle" info -P verbs --json
expect_status 0
expect_json '.gpus[0] | .domain == "cuda" and .index == 0 and .pci_address == "0000:17:00.0" and .emulated'
expect_json '[.gpus[] | [.cards[] | select(.direct) | .device]] == [["mlx5_0"], []] and (has("no_gpu_reason") | not)'
expect_json 'all(.gpus[]; (.cards | length) == 4 and all(.cards[]; .direct == (.problem == "")))'
expect_json '(.gpus[0].cards[] | select(.device == "mlx5_2").problem | test("not usable")) and (.gpus[1].cards[0].problem | test("gives no dmabuf"))'
expect_json '.gpus[0].cards[] | select(.device == "mlx5_3").problem | test("a transfer fails")'

run "$heddle" info -d mlx5_0 -P verbs
expect_contains "$stdout" $' at 0000:17:00.0\n  verbs mlx5_0: direct\nGPU cuda:1 (emulated): Heddle software GPU'
expect_contains "$stdout" 'verbs mlx5_0: not direct: '

run "$heddle" doctor -d mlx5_0 -P verbs --json
expect_status 0
expect_findings '' cuda:0 'gpu ok, direct_access ok'
expect_finding cuda:1 direct_access warning '^mlx5_0 does not reach its memory: .*dmabuf'
expect_json '[.gpus[].cards[].direct] == [true, false]'

run "$heddle" doctor -d mlx5_3 -P verbs --json
expect_status 1
expect_finding cuda:0 direct_access failed 'it takes the memory, but a transfer fails'

run "$heddle" doctor -d mlx5_0 -P verbs --set memory.direct=off --json
expect_finding cuda:0 direct_access note 'memory.direct is off'

run "$heddle" doctor -P shm --json
expect_findings '' cuda:1 'gpu ok, direct_access note'

# A benchmark takes the card nearest to its GPU.
start_server pingpong -P verbs --gpu 1 --json --set rails.count=1
run "$heddle" pingpong 127.0.0.1 -p "$port" -P verbs --buffers device --gpu 1 -s 8 -n 3 --warmup 0 --json
expect_json '.device == "mlx5_1"'
collect server "$server"
expect_json '.device == "mlx5_1"'

# Without a GPU there is nothing to say, unless the settings ask for one.
for command in info doctor; do
  run env SOFTNIC_GPUS= "$heddle" "$command" -P shm
  expect_status 0
  expect_lacks "$stdout$stderr" GPU
  run "$heddle" "$command" -P shm --set memory.domain=absent
  expect_status 0
  expect_contains "$stdout" 'the memory domain "absent" is missing'

  run "$heddle" "$command" -P shm --set memory.domain=odd --set "plugin.path=${HEDDLE_TEST_ODD%/*}" --json
  expect_status 1
  expect_json '.gpus == [] and (.no_gpu_reason | test("killed by signal 6"))'
  run env HEDDLE_TEST_FAULT=allocate "$heddle" "$command" -P shm --set memory.domain=odd \
    --set "plugin.path=${HEDDLE_TEST_ODD%/*}" --json
  expect_status 1
  expect_json '[.gpus[].problem | test("killed by signal 6")] == [true, true]'
done
