#!/usr/bin/env bash
# The changelog's command converts each form of settings file that version 0.1 read, and leaves a valid one alone.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export LC_ALL=C
conversion=$(sed -n '/^  perl /,/^  END$/s/^  //p' "$tests/../../CHANGELOG.md")
convert() {
  cp heddle.toml before
  run sh -c "$conversion"
  expect_status 0
  expect_equal "$stdout$stderr" ""
  cmp before heddle.toml.bak
}

# What version 0.1 printed for every form below.
run "$heddle" config -c /dev/null --json --set provider=verbs,ofi:tcp --set wait.spin=5us --set verbs.mtu=4096 \
  --set verbs.device=mlx5_1 --set ofi.device=1.10 --set memory.pool_spare=65536 --set memory.copy_limit=1024 \
  --set 'plugin.path=/opt/c#:/josé' --set 'plugin.owl.name=North Tower' --set plugin.owl.age=1000 \
  --set 'plugin.owl.call=it'\''s "who"' --set 'plugin.owl.prey=mice"' \
  --set $'plugin.owl.kept=\xe2\x80\x9ca\xc2\xa0b\xe2\x80\x9d'
expect_status 0
expected=$stdout

# In this, < and > stand for double quotes, ( and ) for single ones, ~ for a space, and % for a comment's letters.
template=$(
  cat <<'END'
# %, with "one quote and it's <another
~Provider~=~[~# %
  (Verbs),~<~OFI:tcp>,
]
wait.spin = 5~µs~# %
~
[~<verbs>~]~#%
(mtu)=4k~
device = <mlx5_1~>
[ofi]
device = 1.10
[memory]
pool_spare = "64~KiB"
copy_limit = (((
1~K)))
[plugin]
path = [</opt/c#>,~(/josé)]
owl.name = North~Tower
owl.age =~1_000
owl.call = <it's \<who\>>
owl.prey = <<<mice>>>>
END
  printf 'owl.kept = "\xe2\x80\x9ca\xc2\xa0b\xe2\x80\x9d"'
)

declare -A quotes=(
  [straight]="\" \" ' '"
  [english]=$'\xe2\x80\x9c \xe2\x80\x9d \xe2\x80\x98 \xe2\x80\x99'
  [german]=$'\xe2\x80\x9e \xe2\x80\x9c \xe2\x80\x9a \xe2\x80\x98'
  [swedish]=$'\xe2\x80\x9d \xe2\x80\x9d \xe2\x80\x99 \xe2\x80\x99'
  [half]=$'\xe2\x80\x9c " \xe2\x80\x98 \''
)
declare -A spaces=([plain]=' ' [no-break]=$'\xc2\xa0' [thin]=$'\xe2\x80\x89' [zero-width]=$'\xe2\x80\x8b'
  [narrow]=$'\xe2\x80\xaf' [wide]=$'\xe3\x80\x80' [mark]=$'\xef\xbb\xbf')
declare -A ends=([lf]=$'\n' [crlf]=$'\r\n' [cr]=$'\r' [twice]=$'\r\r\n' [thrice]=$'\r\r\r\n' [mixed]=$'\n\r')
declare -A comments=([latin-1]=$'gr\xf6\xdfer caf\xe9' [cp1252]=$'\x93a\x94 \x80' [cp866]=$'\xed\xa0\xa0 \xe2\x80'
  [controls]=$'\f\e\x7f')
encodings=(utf-8 marked UTF-16LE UTF-16BE "${!comments[@]}")

# write_form QUOTES SPACE END ENCODING
write_form() {
  local text=$template marks
  read -ra marks <<<"${quotes[$1]}"
  text=${text//</"${marks[0]}"} text=${text//>/"${marks[1]}"}
  text=${text//(/"${marks[2]}"} text=${text//)/"${marks[3]}"}
  text=${text//\~/"${spaces[$2]}"} text=${text//$'\n'/"${ends[$3]}"} text=${text//%/"${comments[$4]:-café 🦉}"}
  case $4 in
    marked) printf '\xef\xbb\xbf%s' "$text" ;;
    UTF-16*) printf '\xef\xbb\xbf%s' "$text" | iconv -f UTF-8 -t "$4" ;;
    *) printf %s "$text" ;;
  esac >heddle.toml
}

check_form() {
  write_form "$@"
  run "$heddle" config -c heddle.toml --json
  local was=$status
  if [[ $* =~ ^straight\ plain\ (lf|crlf)\ (utf-8|marked)$ ]]; then
    expect_status 0
  else
    [[ $status == 2 && $stderr =~ heddle.toml:[0-9]+:\  ]] || fail "expected a refusal of: $*"
  fi
  convert
  ((was != 0)) || cmp before heddle.toml
  run "$heddle" config -c heddle.toml --json
  [[ $stdout == "$expected" ]] || fail "other settings after converting: $*"
}

# Each form alone, and combined with others.
for quote in "${!quotes[@]}"; do
  for space in "${!spaces[@]}"; do check_form "$quote" "$space" lf utf-8; done
  for end in "${!ends[@]}"; do check_form "$quote" no-break "$end" UTF-16LE; done
done
for encoding in "${encodings[@]}"; do
  for end in "${!ends[@]}"; do check_form straight plain "$end" "$encoding"; done
  check_form german mark twice "$encoding"
done

# An odd space may also be written as an escape.
printf '%s\n' 'memory = {pool_spare = "64\u00A0KiB", copy_limit = "\U0000feff1K"}' >heddle.toml
convert
run "$heddle" config -c heddle.toml --json
expect_json '.settings | .["memory.pool_spare"] == "65536" and .["memory.copy_limit"] == "1024"'

# What looks like those forms, but is meant.
odd=$'\xc2\xa0\xe2\x80\x9ca\xe2\x80\x9d \xe2\x80\x99\xef\xbb\xbf'
printf '%s\r\n' $'\xef\xbb\xbf'"plugin.elk.a = ' $odd' # $odd" "wait.spin = 1 ms #$odd" "provider = [ #$odd" '"shm"]' \
  '[ "Plugin" ]' "path = [ # ]" \
  "'/a=$odd'," "]" '[plugin.owl]' "b = '''" '[memory]' "c = $odd # it's" "''''" 'd = """\"""' "$odd\\" '"""' \
  "e = \"\\\"$odd\\u00a0\"" "f = ''" 'g = ""' >heddle.toml
run "$heddle" config -c heddle.toml
expect_status 0
convert
cmp before heddle.toml
