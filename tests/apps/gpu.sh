#!/usr/bin/env bash
# --buffers device, on the software GPU, where any touch by the CPU crashes. Usage: gpu.sh tcp|verbs
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

provider=$1
path=$([[ $provider == verbs ]] && echo direct || echo staged)
on_gpu=(-P "$provider" --buffers device -n 3 --warmup 0)

start_server bw --serve -P "$provider" --json
dial=(127.0.0.1 -p "$port" "${on_gpu[@]}")

# try SIDES TEST OPTION...: SIDES is the JSON list of those that must use a GPU.
try() {
  run "$heddle" "$2" "${dial[@]}" -s 0,100,600001 --verify --json "${@:3}"
  expect_status 0
  expect_json ".buffers == \"device\" and .emulated and (.gpus | keys) == $1 and all(.results[]; .verified)"
  expect_json "(.results[0] | has(\"gpu_path\") | not) and (.results[2].gpu_path | keys == $1 and all(. == \"$path\"))"
}

both='["client", "server"]'
for op in send put get am call; do
  try "$both" pingpong --op "$op"
  try "$both" bw --op "$op" -t 2 -b
done
try '["client"]' bw --op get -t 2 --gpu-side client
try '["server"]' pingpong --op call --gpu-side server

# Each side knows where its own GPU is, and the server does not tell.
try "$both" bw -t 2 --threads 2 --gpu 1
expect_json 'all(.gpus[]; .domain == "cuda" and .emulated and (.name | test("software GPU")))'
expect_json '[.gpus[] | .index, has("pci_address")] == [1, true, 0, false]'
measured=$(jq -c .results <<<"$stdout")
eventually grep -q '"threads":2' server.out
stdout=$(grep '"threads":2' server.out)
expect_json ".results == $measured and (.gpus | keys) == $both and (.gpus.server | has(\"pci_address\"))"

run "$heddle" bw "${dial[@]}" -s 256K -t 2 --op put --working-set 1M --gpu-side server
expect_status 0
expect_contains "$stdout" "The client's buffers are in host memory, and the server's on GPU cuda:0 (Heddle software GPU"
expect_contains "$stdout" "%  server $path  emulated"

run "$heddle" pingpong "${dial[@]}" --op atomic --verify --json
if [[ $provider == verbs ]]; then
  expect_status 0
  expect_json '(.gpus | keys) == ["server"] and .results[0].gpu_path == {server: "direct"} and .results[0].verified'
  run "$heddle" bw --local "${on_gpu[@]}" -s 256K -t 2 --set memory.direct=off --json
  expect_json '.results[0].gpu_path == {client: "staged", server: "staged"}'
  exit
fi
expect_error 2 "only a card can run an atomic on device memory"

run "$heddle" bw "${dial[@]}" --gpu 7
expect_error 1 "there is no GPU 7 for --gpu: this host has 2"

run "$heddle" compare "${on_gpu[@]}" -s 8 --rounds 1 --gpu-side client --json
expect_status 0
expect_json '[.runs[] | .test, .emulated, (.gpus | keys)] == ["pingpong", true, ["client"], "bw", true, ["client"]]'
jq '.runs[].emulated = false' <<<"$stdout" >saved.json
run "$heddle" compare -P tcp -s 8 --baseline saved.json
expect_error 2 'the baseline has "pingpong send, client on a GPU", and this run "pingpong send"'

run "$heddle" compare "${on_gpu[@]}" -s 8 --rounds 1 --gpu-side client --csv
expect_contains "$stdout" $',gpu_path_client,gpu_path_server\n'
expect_equal "$(awk -F, 'END { print $(NF - 1) "/" $NF }' <<<"$stdout")" staged/

# A server without a GPU says so, keeps the details to itself, and goes on listening.
start_server pingpong -P tcp --set memory.domain=absent
dial=(127.0.0.1 -p "$port" "${on_gpu[@]}")
run "$heddle" pingpong "${dial[@]}"
expect_error 1 "the server has no GPU that it can use for --buffers device"
expect_lacks "$stderr" absent
run "$heddle" pingpong "${dial[@]}" --gpu-side client --csv
expect_status 0
expect_contains "$stdout" $',gpu_path_client,gpu_path_server\n'
expect_equal "$(awk -F, 'END { print $(NF - 1) "/" $NF }' <<<"$stdout")" staged/
collect server "$server"
expect_error 0 "--buffers device needs a GPU"
expect_contains "$stderr" absent
expect_contains "$stdout" "%  client staged  emulated"
