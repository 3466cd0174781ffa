#!/usr/bin/env bash
# Help, the version, and exit status 2 with the cause for every kind of nonsense.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

run "$heddle" --version
expect_status 0
[[ $stdout =~ ^heddle\ [0-9]+\.[0-9]+\.[0-9]+$ ]] || fail "expected a version"

for command in '' pingpong bw compare capture replay; do
  run "$heddle" ${command:+"$command"} --help
  expect_status 0
  expect_contains "$stdout" "Examples:"$'\n'"  heddle $command"
done

run "$heddle"
expect_error 2 "name a subcommand"
run "$heddle" $'pong\033[2J\xc2\x9bping\xc2\xb5'
expect_error 2 $'pong?[2J?ping\xc2\xb5'

# refused CAUSE OPTION...
refused() {
  local command
  for command in pingpong bw compare; do
    run "$heddle" "$command" --local --json "${@:2}"
    expect_error 2 "$1"
    expect_equal "$stdout" ""
  done
}

refused "--frobnicate" --frobnicate
for count in 0 -5 1.5 ten '' 99999999999999999999999; do
  refused "-n '$count': expected a whole number from 1" -n "$count"
done
for depth in 0 -1 65537; do refused "-t '$depth': expected a whole number from 1 to 65536" -t "$depth"; done
for size in 1X -1 '' '8,' 8,,16 99999999999999999999999; do refused "is not a size" -s "$size"; done
for seconds in 0 -1 nan inf 1e300 5x ''; do refused "-D '$seconds': expected a number of seconds" -D "$seconds"; done
refused "size 2 GiB is above the limit of 1 GiB" -s 8,2G
refused "is above the limit of 1 GiB" -s 18446744073709551615
refused "1 to 64 sizes, not 65" -s "$(seq -s, 65)"
refused "1 to 64 sizes, not 65" -s "$(seq -s, 64)" -s 65
refused "above the limit of 1 MiB" -s 2M --max-memory 1M
refused "-p '65536': expected a whole number from 0 to 65535" -p 65536
refused "expected send, put, get, atomic, am or call" --op swap
refused "an atomic is 8 bytes" --op atomic -s 16
refused "-A applies only to --op atomic" -A swap
refused "expected fetch_add, compare_swap or swap" --op atomic -A or
refused "from 1 to 256" --threads 257
refused "may not use CPU 9999" --cpu 9999
refused "--cpu '1-0'" --cpu 1-0
refused "--warmup '-1'" --warmup -1
refused "--json and --csv" --csv
for option in '-d mlx5_0' '-i 1' '-x 0' '-m 1024' '-I 0' '-S 1' '--tclass 8' --odp; do
  # shellcheck disable=SC2086
  refused "${option% *} does not apply to the provider shm" -P shm $option
done
refused "-x does not apply to the provider ofi:tcp, only to verbs" -P ofi:tcp -d lo -x 0
refused "-m: verbs.mtu cannot be \"1500\"" -m 1500
for buffers in stale ''; do refused "--buffers '$buffers': expected reuse, fresh, pool, shared or device" --buffers "$buffers"; done
refused "expected both, client or server" --buffers device --gpu-side left
refused "apply only to --buffers device" --gpu 0
refused "apply only to --buffers device" --gpu-side server
refused "--gpu-side client would use none" --op atomic --buffers device --gpu-side client
refused "-s and -a" -s 8 -a
refused "-n and -D" -n 5 -D 1
refused "takes no host" 127.0.0.1
refused "expected KEY=VALUE" --set verbs.path
refused "verbs.pth" --set verbs.pth=mlx5
refused "sideways" --set verbs.path=sideways
refused "absent.toml" -c absent.toml
refused 'unknown provider "pigeon"' -P pigeon

run "$heddle" bw --local --verify -s 1G -t 64
expect_error 2 "needs 64 GiB of buffers"
run "$heddle" bw --local --buffers fresh -s 1G -t 64
expect_error 2 "needs 64 GiB of buffers"
# A fresh buffer takes whole pages.
run "$heddle" bw --local --buffers fresh -s 1 -t 1024 --max-memory 1M
expect_error 2 "above the limit of 1 MiB"
for side in --local --bind=127.0.0.1; do
  run timeout 20 "$heddle" pingpong "$side" -p 0 --buffers pool
  expect_error 2 "pingpong always reuses its buffers"
done
for option in -b -q2; do
  run "$heddle" pingpong --local "$option"
  expect_error 2 "Use \`heddle bw\` for -b and -q"
done
run "$heddle" bw --local -q 1024 --threads 2
expect_error 2 "1024 connections in all"
run "$heddle" bw --local -q 8 -t 65536
expect_error 2 "limit of 262144 transfers under way"
run "$heddle" bw --local -b -q 2 -s 1M --max-memory 3M
expect_error 2 "needs 4 MiB of buffers"
run "$heddle" bw --pattern ring
expect_error 2 "expected pairs, incast or alltoall"
run "$heddle" bw --pattern pairs --local
expect_error 2 "takes no host, --local or --serve"
run "$heddle" bw --pattern pairs
expect_error 2 PMIx
run "$heddle" bw 127.0.0.1 -p 0
expect_error 2 "cannot dial port 0"
run "$heddle" bw 127.0.0.1:1 -p 0
expect_error 2 "different ports"
run "$heddle" compare --serve --local
expect_error 2 "takes no host and no --local"
