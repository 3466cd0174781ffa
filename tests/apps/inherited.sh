#!/usr/bin/env bash
# The command assumes nothing of the descriptors, signals and folder that it inherits.
# shellcheck disable=SC2016  # The quoted commands are expanded by an inner shell.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export HEDDLE_PROVIDER=shm
quick=(-s 8 -n 10)

# with REDIRECTIONS ARGUMENT...
with() { run timeout 60 bash -c "exec \"\$@\" $1" - "$heddle" "${@:2}"; }

# Output that is lost is a failure.
for command in --help --version "bw --help" config info "bw --local ${quick[*]}" "pingpong --local ${quick[*]} --json"; do
  read -ra words <<<"$command"
  with '>/dev/full' "${words[@]}"
  expect_error 1 "cannot write to standard output: No space left"
  with '<&- >&-' "${words[@]}"
  expect_error 1 "cannot write to standard output: Bad file descriptor"
done
with '>/dev/full' compare "${quick[@]}" --rounds 1 --html page.html
expect_error 1 "cannot write to standard output"
expect_contains "$(<page.html)" "</html>"

for closed in '<&-' '2>&-' '<&- 2>&-'; do
  with "$closed" compare "${quick[@]}" --rounds 1 --json --set log.level=debug
  expect_status 0
  expect_json '.failed == [] and (.runs | length) == 2'
  with "$closed" doctor --json --set log.level=debug
  expect_status 0
done

# A pipe that is full, and that another process has made non-blocking.
mkfifo pipe
exec {pipe}<>pipe
dd if=/dev/zero bs=4096 count=1000 oflag=nonblock status=none 2>/dev/null 1>&"$pipe" || true
"$heddle" --version 1>&"$pipe" 2>slow.err &
slow=$!
is_at_rest() { has_ended "$slow" || grep -qs '^[0-9]* (heddle) S' "/proc/$slow/stat"; }
eventually is_at_rest
exec {reader}<pipe {pipe}>&-
expect_contains "$(tr -d '\0' <&"$reader")" "heddle 0."
wait "$slow"

# A server outlives its standard streams: closed from the start, or pipes whose reader has gone.
# serves SUBCOMMAND [OPTION...]: as `server`, through a client that makes it complain and two that make it print.
serves() {
  local listening=''
  has_port() { listening=$(ss -Hltnp | sed -n "s/.* 127\.0\.0\.1:\([0-9]*\) .*pid=$server,.*/\1/p") && [[ $listening ]]; }
  eventually has_port
  run "$heddle" "$([[ $1 == bw ]] && echo compare || echo bw)" "127.0.0.1:$listening" --timeout 5
  expect_status 1
  for _ in 1 2; do
    run "$heddle" "$@" "127.0.0.1:$listening" "${quick[@]}" --timeout 5
    expect_status 0
  done
  kill -TERM "$server"
  eventually has_ended "$server"
  status=0
  wait "$server" || status=$?
  expect_status 143
}
exec {broken}> >(:)
wait $!
for client in bw "compare --rounds 1"; do
  read -ra words <<<"$client"
  lasting=(env --default-signal=PIPE --block-signal "$heddle" "${words[0]}" --serve --bind 127.0.0.1 -p 0)
  "${lasting[@]}" <&- >&- 2>&- &
  server=$!
  serves "${words[@]}"
  "${lasting[@]}" 1>&"$broken" 2>&"$broken" &
  server=$!
  serves "${words[@]}"
done

start long env --block-signal "$heddle" bw --local -D 1000 -e
eventually grep -q iterations long.out
kill -INT "$started"
collect long "$started"
expect_error 130 "interrupted, so these are the results so far"

run env --ignore-signal=CHLD "$heddle" compare "${quick[@]}" --rounds 1
expect_status 0

mkdir gone
run bash -c 'cd gone && rmdir ../gone && umask 777 && exec "$@"' - "$heddle" compare "${quick[@]}" --rounds 1
expect_status 0
