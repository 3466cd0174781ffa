#!/usr/bin/env bash
# One binary switches provider by file, environment and flag, in that order. Runs under heddle-softnic.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

# uses PROVIDER PATH [OPTION...]
uses() {
  run "$heddle" pingpong --local -n 1 --json "${@:3}"
  expect_status 0
  expect_json "[.provider, .path] == [\"$1\", \"$2\"]"
}

uses shm rings
uses verbs mlx5 -P verbs,shm
uses tcp stream -P tcp
HEDDLE_PROVIDER=tcp uses tcp stream

echo 'provider = "tcp"' >heddle.toml
printf '%s\n' 'provider = "verbs"' '[verbs]' 'path = "generic"' >other.toml
uses tcp stream
uses verbs generic -c other.toml
HEDDLE_PROVIDER=verbs uses verbs mlx5
HEDDLE_VERBS_PATH=mlx5 uses verbs mlx5 -c other.toml
HEDDLE_VERBS_PATH=mlx5 uses verbs generic -c other.toml --set verbs.path=generic
HEDDLE_PROVIDER=tcp uses verbs mlx5 -P verbs
HEDDLE_PROVIDER=tcp uses verbs mlx5 --set provider=verbs
# A pipe can be read only once, yet both sides get what it held.
uses verbs generic -c <(cat other.toml)
