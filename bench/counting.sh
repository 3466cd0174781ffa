# shellcheck shell=bash
# What the scripts that count instructions start with: valgrind, and a folder `scratch` that goes when they end.

if ! command -v valgrind >/dev/null; then
  echo 'SKIP: valgrind is not installed'
  [[ ${CI:-} != true ]] && exit 77
  exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
