# shellcheck shell=bash
# What the tests of scripts share: a scratch folder, and checks on the last command that was `run`.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# run COMMAND...: sets `status`, `stdout` and `stderr`.
run() {
  last_command=$*
  status=0
  "$@" >"$scratch/stdout" 2>"$scratch/stderr" || status=$?
  stdout=$(<"$scratch/stdout")
  stderr=$(<"$scratch/stderr")
}

fail() {
  printf '%s\n' "FAILED: $1" "command: $last_command" "status: $status" "stdout: $stdout" "stderr: $stderr" >&2
  exit 1
}

expect_status() { ((status == $1)) || fail "expected status $1"; }
expect_equal() { [[ $1 == "$2" ]] || fail "expected '$2', got '$1'"; }
expect_contains() { [[ $1 == *"$2"* ]] || fail "expected to find '$2'"; }
expect_lacks() { [[ $1 != *"$2"* ]] || fail "did not expect to find '$2'"; }
