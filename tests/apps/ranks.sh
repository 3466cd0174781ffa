#!/usr/bin/env bash
# Ranks that Open MPI starts find each other, run each pattern, and name the slowest pair.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

if ! command -v mpirun >/dev/null; then
  echo "SKIP: mpirun is not installed"
  exit 77
fi

export HEDDLE_PROVIDER=shm
launch=(timeout 60 mpirun --allow-run-as-root --oversubscribe --host localhost:8 --mca oob_tcp_if_include lo)

# pairs_of RANKS PATTERN EXPECTED
pairs_of() {
  run "${launch[@]}" -n "$1" "$heddle" bw --pattern "$2" -s 8,200K -n 20 --verify --json
  expect_status 0
  expect_json "[.pattern, .ranks, .failed] == [\"$2\", $1, []] and ([.runs[].ranks] | sort) == $3"
  expect_json "all(.runs[]; $sound and [.results[] | .verified, .iterations] == [true, 20, true, 20])"
  # shellcheck disable=SC2016
  expect_json '[range(2) as $size | .runs | min_by(.results[$size].bytes_per_second).ranks] == [.slowest[].ranks]'
}
pairs_of 4 pairs '[[0, 2], [1, 3]]'
pairs_of 4 incast '[[1, 0], [2, 0], [3, 0]]'
pairs_of 3 alltoall '[[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]]'

run "${launch[@]}" -n 2 "$heddle" pingpong -n 10
expect_status 0
expect_contains "$stdout" "slowest pair"
expect_contains "$stdout" "rank 0 ($HOSTNAME) to rank 1 ($HOSTNAME)"

run "${launch[@]}" -n 3 "$heddle" bw
expect_error 2 "an even number of ranks, not 3"

run "${launch[@]}" -n 2 "$heddle" compare --bind lo -s 8 -n 10 --rounds 1 --json
expect_status 0
expect_json '[.runs[] | .provider, .test] == ["shm", "pingpong", "shm", "bw"] and has("server")'

# One server refuses its client, and the other pair still has its results.
bw=("$heddle" bw -s "8,2M" -n 5 --csv)
run "${launch[@]}" -n 3 "${bw[@]}" : -n 1 "${bw[@]}" --set provider=tcp
expect_error 1 "rank 1 ($HOSTNAME) to rank 3 ($HOSTNAME) failed"
expect_equal "$(grep -c '^0,2,bw,' <<<"$stdout")/$(grep -c '^1,' <<<"$stdout")" 2/0

run "${launch[@]}" -n 1 "${bw[@]}" : -n 1 "${bw[@]}" --set provider=ofi:tcp --set ofi.device=nope
expect_error 1 "rank 1 ($HOSTNAME): "

# A client that stops cannot say so itself.
# shellcheck disable=SC2016
stop_soon='(until (($(cut -d" " -f14 /proc/$$/stat) > 20)); do sleep 0.05; done; kill -STOP $$) & exec "$@"'
long=("$heddle" bw -D 100 --warmup 0 --timeout 1)
run "${launch[@]}" -n 1 bash -c "$stop_soon" - "${long[@]}" : -n 1 "${long[@]}"
expect_error 1 "rank 1 ($HOSTNAME): nothing has moved for 1 s while serving"

# Like srun, this launcher lets the others run on when one rank has ended with an error.
patient=("${launch[@]}" --mca orte_abort_on_non_zero_status 0)
short=("$heddle" bw -n 5 -s 8)
# expect_ended TEXT: in failure, and not by the timeout.
expect_ended() {
  ((status != 124)) || fail "the job hung"
  expect_contains "$stderr" "$1"
}
run "${patient[@]}" -n 1 "${short[@]}" : -n 1 "${short[@]}" -c absent.toml
expect_ended "rank 1 ($HOSTNAME): "
expect_contains "$stderr" absent.toml
run "${patient[@]}" -n 1 "$heddle" compare -c absent.toml : -n 1 "$heddle" compare
expect_ended "rank 0 ($HOSTNAME): "
# shellcheck disable=SC2016
run "${patient[@]}" -n 1 bash -c 'exec "$@" >/dev/full' - "${short[@]}" : -n 1 "${short[@]}"
expect_error 1 "cannot write to standard output"
run "${patient[@]}" -n 1 bash -c "$stop_soon" - "${long[@]}" : -n 1 "${long[@]}"
expect_error 1 "nothing has moved for 1 s while serving"

# Ranks that differ would wait for each other, or put figures under the wrong size.
run "${launch[@]}" -n 3 "${short[@]}" : -n 1 "${short[@]}" -s 16
expect_error 2 "rank 0 runs \`bw --pattern pairs -s 8\`, and rank 3 ($HOSTNAME) \`bw --pattern pairs -s 8,16\`"
run "${launch[@]}" -n 1 "${short[@]}" : -n 1 "$heddle" bw --pattern incast -s 8
expect_error 2 "Give all ranks the same"
