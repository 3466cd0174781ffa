#!/usr/bin/env bash
# Every test and operation, verified, on one provider. Usage: measure.sh PROVIDER PATH EMULATED [OPTION...]
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

provider=$1 path=$2 emulated=$3
options=(--local -P "$provider" "${@:4}")

for test in pingpong bw; do
  for op in send put get am call; do
    run "$heddle" "$test" "${options[@]}" --op "$op" -s 0,1,4K,65537,1MiB -n 11 -t 4 --verify --json
    expect_status 0
    expect_json "$sound"
    expect_json "[.test, .op, .provider, .path, .emulated] == [\"$test\", \"$op\", \"$provider\", \"$path\", $emulated]"
    expect_json '[.results[].bytes] == [0, 1, 4096, 65537, 1048576] and all(.results[]; .verified and .iterations == 11)'
    expect_json '.depth == if .test == "bw" then 4 else 1 end'
  done
done

# Each way to change a word, with threads, connections and both directions besides.
for more in 'pingpong -A swap' 'bw -A FETCH_AND_ADD' 'bw -A compare_swap -b -q 2 --threads 2'; do
  # shellcheck disable=SC2086
  run "$heddle" $more "${options[@]}" --op atomic -n 50 --verify --json
  expect_status 0
  expect_json "$sound"' and [.results[] | .bytes, .verified] == [8, true]'
  expect_json '.results[0].iterations == if .bidirectional then 400 else 50 end'
  expect_json '.details.atomics == if .provider == "verbs" then "device" else "worker" end'
done

# A window far beyond the backlog, so that posts come back as full.
for op in send put get; do
  run "$heddle" bw "${options[@]}" --op "$op" -s 3000 -n 1500 -t 1024 --set protocol.backlog=2 --verify --json
  expect_status 0
  expect_json '.depth == 1024 and .results[0].iterations == 1500 and .results[0].verified'
done

run "$heddle" bw "${options[@]}" --op put -s 1000 -n 2000
expect_status 0
expect_contains "$stdout" "provider $provider, path $path"
expect_lacks "$stdout" verified
if $emulated; then
  expect_contains "$stdout" "do not quote"
  expect_contains "$(tail -n 1 <<<"$stdout")" emulated
else
  expect_lacks "${stdout,,}" emulated
fi
tail -n 1 <<<"$stdout" | awk '{ exit !($1 == 1000 && $2 == 2000 && (2 / $3 / $4 - 1) ^ 2 < 1e-4 &&
  (2000 / $3 / $5 - 1) ^ 2 < 1e-4) }' || fail "MB/s and messages/s do not follow from the other columns"
