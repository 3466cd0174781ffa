#!/bin/bash
# What heddle-softnic promises as a command.
# Usage: launcher.sh LAUNCHER LIBRARY PLANTED BINDIR LIBRARY_DIR TESTS
# shellcheck disable=SC2016  # The quoted commands are expanded by the shell under the launcher.
set -euo pipefail
launcher=$1 library=$2 planted=$3 bindir=$4 library_dir=$5 tests=$6
work=$(mktemp -d /tmp/softnic-test-XXXXXX)
trap 'rm -rf "$work"' EXIT
export TMPDIR=$work/tmp
mkdir -m 1777 "$TMPDIR"
failed=0

expect() {
  local promise=$1 wanted=$2 words=$3 status=0 output
  output=$("${@:4}" 2>&1) || status=$?
  if [[ $status == "$wanted" && $output == *"$words"* && -z $(ls -A "$TMPDIR") ]]; then
    echo "ok: $promise"
  else
    echo "FAIL: $promise: status $status, left behind '$(ls -A "$TMPDIR")', output: $output"
    failed=1
  fi
}

expect "--help shows the usage" 0 "Usage: heddle-softnic" "$launcher" --help
expect "no command is bad usage" 2 "no command" "$launcher" --
expect "an unknown option is named" 2 "unknown option --fast" "$launcher" --fast -- true
expect "a bad mode is named" 2 "trap or poll, not 'off'" "$launcher" --doorbells=off -- true
expect "an unknown paged operation is named" 2 "srq_recv, not 'wrote'" "$launcher" --odp=send,wrote -- true
expect "so is an empty one" 2 "--odp takes none, full, empty, or a list" "$launcher" --odp=send, -- true
expect "so is an unknown way to a GPU" 2 "blocked or none, not 'nvlink'" "$launcher" --gpu=nvlink -- true
printf '[[device]]\n[[gpu]]\npci = "0000:00:02.0/0000:3b:00.0"\n' >"$work/gpu.toml"
expect "a described GPU is in sysfs" 0 /0000:00:02.0/0000:3b:00.0 "$launcher" --host "$work/gpu.toml" -- \
  sh -c 'readlink -e "$SYSFS_PATH/bus/pci/devices/0000:3b:00.0"'
printf '[[gpu]]\npci = "0000:3b:00.0"\n' >>"$work/gpu.toml"
expect "two GPUs cannot share an address" 2 "is taken by an earlier GPU" "$launcher" --host "$work/gpu.toml" -- true
expect "a missing value is named" 2 "--doorbells needs a value" "$launcher" --doorbells
expect "a missing program is named" 127 "cannot run $work/absent: No such file" "$launcher" -- "$work/absent"
expect "the command's options are its own" 0 "--help" "$launcher" printf %s --help
expect "the exit status is passed on" 7 "" "$launcher" -- sh -c 'exit 7'
expect "so is death by a signal" 137 "" "$launcher" -- sh -c 'kill -KILL $$'
expect "a failure outranks a violation" 7 "1 violation" "$launcher" -- sh -c '"$0" wrong-index; exit 7' "$planted"
expect "even where nothing can be printed" 7 "" sh -c '"$@" <&- >&- 2>&-' - \
  "$launcher" -- sh -c '"$0" wrong-index; exit 7' "$planted"
expect "help that is lost is a failure" 1 "cannot write to standard output" sh -c '"$0" --help >/dev/full' "$launcher"
expect "a PSN mismatch is explained" 0 "PSN mismatch: QP 0x100 sends 0x5" "$launcher" -- "$tests" -tc='a PSN mismatch*'
expect "so is an MTU mismatch" 0 "MTU mismatch: QP 0x100 has 4096" "$launcher" -- "$tests" -tc='a path MTU mismatch*'
expect "the device is marked as emulated" 0 HEDDLE_SOFTNIC \
  "$launcher" -- sh -c 'cat "$SYSFS_PATH/class/infiniband/mlx5_0/board_id"'
expect "an earlier preload stays first" 0 "libm.so.6:/" "$launcher" -- env LD_PRELOAD=libm.so.6 \
  ASAN_OPTIONS=verify_asan_link_order=0 "$launcher" -- printenv LD_PRELOAD
for signal in TERM HUP; do
  # Under nohup it would be ignored from the start, and then no shell can trap it.
  expect "SIG$signal is forwarded" 9 "" env --default-signal="$signal" "$launcher" -- \
    sh -c 'trap "exit 9" "$0"; kill -s "$0" $PPID; for _ in $(seq 100); do sleep 0.1; done' $signal
done
expect "an unusable TMPDIR is named" 1 "cannot make a directory in $work/absent" env TMPDIR="$work/absent" "$launcher" true

if [[ $bindir != /* && $library_dir != /* ]]; then
  prefix="$work/a prefix"
  install -D "$launcher" "$prefix/$bindir/heddle-softnic"
  expect "a missing library is named" 1 "cannot find libheddle-softnic.so" "$prefix/$bindir/heddle-softnic" true
  install -D -t "$prefix/$library_dir" "$library"
  install "$planted" "$prefix/planted"
  chmod -R a+rX "$work"
  unprivileged=()
  if [[ $EUID == 0 ]] && setpriv --reuid=65534 true 2> /dev/null; then
    unprivileged=(setpriv --reuid=65534 --regid=65534 --clear-groups)
  fi
  expect "a moved install works without privileges" 0 finished \
    "${unprivileged[@]}" "$prefix/$bindir/heddle-softnic" -- "$prefix/planted" control
fi
exit $failed
