#!/usr/bin/env bash
# heddle capture and replay, end to end. Wireshark's tools write what is replayed, and read what is captured.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/../apps/common.sh"
# shellcheck source=tests/softnic/skip.sh
source "$tests/../softnic/skip.sh"
need tshark text2pcap mergecap editcap
export HOME=$scratch

# datagrams FILE COUNT LENGTH ADDRESS PORT: each has its number for a payload, and is 1 ms after the last.
datagrams() {
  awk -v count="$2" -v size="$3" 'BEGIN {
    for (frame = 0; frame < count; ++frame) {
      printf "00:00:00.%03d\n000000", frame
      for (byte = 0; byte < size; ++byte) printf " %02x", (frame + byte) % 256
      print ""
    } }' | text2pcap -q -t '%H:%M:%S.%f' -4 "10.0.0.1,$4" -u "4000,$5" - "$1" >/dev/null 2>&1
}
# listing FILE [OPTION...]: a line for each frame, with a hash of its bytes.
listing() {
  tshark -n -r "$@" -o frame.generate_md5_hash:TRUE -T fields -e frame.len -e frame.cap_len -e frame.protocols \
    -e frame.md5_hash 2>tshark.err || fail "tshark cannot read $1: $(<tshark.err)"
}
start_capture() {
  start capture "$heddle" capture -d beta "$@"
  capture=$started
  eventually grep -q 'capturing on beta port 1 (soft1)' capture.err
}
replay() {
  run "$heddle" replay -d alpha "$@"
  expect_status 0
}

datagrams feed.pcapng 300 100 239.1.1.1 5000
datagrams long.pcapng 100 1472 239.1.1.1 5001
datagrams other.pcapng 100 18 239.1.1.2 5000
mergecap -w mixed.pcapng feed.pcapng long.pcapng other.pcapng

# Two rules pick their frames, and Ctrl-C saves those that still wait.
start_capture --rule 'udp dst 239.1.1.1:5000' --rule 'udp dst :5001' -w got.pcap --json
kill -STOP "$capture"
replay mixed.pcapng --speed max --json
expect_json '.frames == 500 and .bytes == 300 * 142 + 100 * 1514 + 100 * 60 and .device == "alpha" and .emulated'
kill -INT "$capture"
kill -CONT "$capture"
collect capture "$capture"
expect_error 0 "400 frames captured, 194000 bytes; 0 missed"
expect_json '. == {schema: 1, device: "beta", port: 1, interface: "soft1", emulated: true, outages: 0,
  frames: 400, bytes: 194000, missed: 0, oversized: 0}'
got=$(listing got.pcap)
expect_equal "$(grep -c eth:ethertype:ip:udp <<<"$got")" 400
expect_equal "$got" "$(listing mixed.pcapng -Y 'ip.dst == 239.1.1.1')"

# What it wrote can be replayed, through pipes too. The default rule is the sniffer, and it stops at its count.
start_capture -w - -n 450 -s 50
replay - --speed max <got.pcap
replay got.pcap --speed max --loop 2
collect capture "$capture" 2>/dev/null
expect_error 0 "450 frames captured"
expect_equal "$(listing capture.out | awk '$2 == 50 && $1 > 50' | wc -l)" 450
run "$heddle" replay -d alpha capture.out
expect_error 2 "capture.out, frame 1: only 50 of its"

# Frames are never early. The last of these is due after 299 ms, at half the speed after 598.
began=${EPOCHREALTIME/./}
replay feed.pcapng --speed 0.5
((${EPOCHREALTIME/./} - began >= 598000)) || fail "it was sent too fast"

# What does not fit is counted.
start_capture -w few.pcap --slots 16 --json
kill -STOP "$capture"
replay other.pcapng --speed max
kill -TERM "$capture"
kill -CONT "$capture"
collect capture "$capture"
expect_json '.frames == 16 and .missed == 84'
run "$heddle" capture -d beta -w none.pcap -D 0.01
expect_error 0 "0 frames captured"
expect_equal "$(listing none.pcap)" ""

# A reader that leaves is an error, and the counts are still told.
mkfifo pipe
start reader head -c 24 pipe
reader=$started
start_capture -w pipe
collect reader "$reader"
replay other.pcapng --speed max
collect capture "$capture"
expect_error 1 "cannot write to pipe: Broken pipe"
expect_error 1 "frames captured"

# One signal ends a replay that waits for more.
start_capture -w piped.pcap -n 400
exec {writer}<>pipe
start piped "$heddle" replay -d alpha --speed max pipe
piped=$started
cat got.pcap >&"$writer"
collect capture "$capture"
eventually grep -q '^State:.S' "/proc/$piped/status"
kill -TERM "$piped"
collect piped "$piped"
expect_error 143 "400 frames sent"
exec {writer}>&-

# A refusal names its cause, and leaves the file alone.
refused() {
  run "$heddle" capture -w got.pcap "${@:3}"
  expect_error "$1" "$2"
  cmp -s got.pcap kept.pcap || fail "the file has changed"
}
cp got.pcap kept.pcap
refused 2 "bad rule 'udp dst 239.1.1:5000': expected an IPv4 address, not '239.1.1'" --rule 'udp dst 239.1.1:5000'
refused 1 "needs the provider verbs: shm has no flow steering" -P shm
refused 1 "unsteered port 1: the device has no flow steering" -d unsteered
refused 1 "it is an InfiniBand port" -d infiniband
refused 1 "lacks CAP_NET_RAW" -d unprivileged --json
expect_json '.error | contains("CAP_NET_RAW")'
refused 1 "The priority 99 may be too high" --rule 'udp priority 99'
refused 2 "--json and -w - both need standard output" -w - --json
refused 1 "cannot write to absent/x.pcap: No such file" -w absent/x.pcap
refused 1 "cannot write to /dev/full: No space left" -w /dev/full
run "$heddle" capture
expect_error 2 "name a file with -w"

# A bad file is refused before any of it is sent.
datagrams jumbo.pcapng 1 2000 239.1.1.1 5000
mergecap -a -w late.pcapng other.pcapng jumbo.pcapng
editcap -T rawip other.pcapng bare.pcapng
head -c 5000 got.pcap >cut.pcap
start_capture -w leaked.pcap --json
unplayable() {
  run "$heddle" replay -d alpha "${@:2}"
  expect_error 2 "$1"
}
unplayable "late.pcapng, frame 101: a frame of 2042 bytes is longer than the 1518 that this queue takes" late.pcapng
unplayable "bare.pcapng holds frames of the type Raw IP, not Ethernet" bare.pcapng
unplayable ": truncated dump file" cut.pcap
unplayable "cannot read capture.err as a capture: unknown file format" capture.err
unplayable "cannot read absent.pcap as a capture: No such file" absent.pcap
unplayable "--loop needs a file that can be read again" - --loop 2 <got.pcap
unplayable "expected max, or a factor" got.pcap --speed 0
unplayable "name a capture file"
# This fits its own port, but not the one that captures.
replay jumbo.pcapng -d jumbo
kill -INT "$capture"
collect capture "$capture"
expect_json '.frames == 0'

# A device that dies ends both commands, and what was captured is kept.
start capture "$heddle" capture -d dying -w last.pcap
capture=$started
eventually grep -q capturing capture.err
replay other.pcapng --speed max
run "$heddle" replay -d dying feed.pcapng
expect_error 1 "dying has failed or was removed"
collect capture "$capture"
expect_error 1 "dying has failed or was removed"
(($(listing last.pcap | wc -l) >= 100)) || fail "the frames from before are lost"
run "$heddle" replay -d flapping other.pcapng --speed max
expect_error 0 "warning: the link went down"
