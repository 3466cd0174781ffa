# shellcheck shell=bash
# Sourced by the tests that need something from the host.

skip() {
  echo "SKIP: $1"
  [[ ${CI:-} == true ]] && exit 1
  exit 77
}

need() {
  local program
  for program; do
    command -v "$program" > /dev/null || skip "$program is not installed"
  done
}
