# shellcheck shell=bash disable=SC2154
# Runs the tests of a build, and sums them up.

# The user's settings for Heddle, libfabric and rdma-core are not the tests'.
unset "${!HEDDLE_@}" "${!FI_@}" "${!IBV_@}" "${!RDMAV_@}" "${!MLX5_@}"

# Each process that starts libfabric searches the kernel's symbols for GPU support, which takes longer than most tests.
without_kallsyms() {
  local hide='mount --bind /dev/null /proc/kallsyms'
  if unshare --mount sh -c "$hide" 2>/dev/null; then
    unshare --mount sh -c "$hide"' && exec "$@"' - "$@"
  else
    "$@"
  fi
}

# compile_for [MESON_TEST_ARG...]: builds only what those tests need.
compile_for() {
  local names targets
  names=$(meson test -C "$build" --list "$@") || return
  mapfile -t targets < <(meson introspect "$build" --tests --targets | jq -r --arg build "$build/" --arg names "$names" '
    ($names | split("\n") | map(sub("^[^ ]+ / "; ""))) as $names
    | [.tests[] | select(.name | IN($names[])).depends[]] as $needed
    | .targets[] | select(.id | IN($needed[])).filename[] | ltrimstr($build)')
  ((${#targets[@]} == 0)) || ninja -C "$build" "${targets[@]}" >&2
}

# run_tests [MESON_TEST_ARG...]: fails if a test does, or none runs, or one skips with CI=true.
run_tests() (
  shopt -s nullglob
  local findings=$build/findings meson_status=0 strict=false
  [[ ${CI:-} != true ]] || strict=true
  # Meson adds the name of a --wrapper or --setup to the name of the log.
  rm -rf "$build"/meson-logs/testlog*.json "$findings"
  mkdir "$findings"
  without_kallsyms meson test -C "$build" --print-errorlogs "$@" || meson_status=$?

  echo
  cat /dev/null "$findings"/*
  cat /dev/null "$build"/meson-logs/testlog*.json |
    jq --slurp --raw-output --argjson strict "$strict" --argjson meson_status "$meson_status" \
      --from-file "$root/scripts/lib/summary.jq" --args "$findings"/*
)
