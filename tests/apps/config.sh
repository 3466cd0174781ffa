#!/usr/bin/env bash
# config: each value with its origin, the same values however they are typed, and the cause of each refusal.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

run "$heddle" config --help
expect_status 0
expect_contains "$stdout" $'Examples:\n  heddle config'

cat >heddle.toml <<'END'
provider = "verbs,ofi:tcp"

[memory]
pool_spare = 65536
relaxed_ordering = true
odp = "on"

[verbs]
device = "mlx5_1"
mtu = 4096
END

# The folder of plugins is not there, which only matters to what loads one.
HEDDLE_VERBS_MTU=1024 HEDDLE_PLUGIN_PATH=/absent run "$heddle" config --set wait.spin=1000us -P shm
expect_status 0
expect_equal "$(grep -v 'default$' <<<"$stdout" | tr -s ' ')" "setting value from
provider shm --provider
plugin.path /absent HEDDLE_PLUGIN_PATH
wait.spin 1 ms --set
memory.pool_spare 64 KiB heddle.toml:4
memory.odp on heddle.toml:6
memory.relaxed_ordering true heddle.toml:5
verbs.device mlx5_1 heddle.toml:9
verbs.mtu 1024 HEDDLE_VERBS_MTU"
expect_contains "$(tr -s ' ' <<<"$stdout")" $'\nconnect.timeout 30 s default\n'
rows=$(($(wc -l <<<"$stdout") - 1))

mv heddle.toml clean.toml
run "$heddle" config -c clean.toml --json
expect_json "keys == [\"schema\", \"settings\"] and (.settings | length) == $rows"
expect_json '.settings | .provider == "verbs,ofi:tcp" and .["memory.pool_spare"] == "65536" and .["wait.spin"] == "200000ns"'
clean=$stdout

printf '%b\r\n' '\xef\xbb\xbfProvider = Verbs, OFI:tcp' '[Verbs]' '\tMTU=4k' 'device = mlx5_1' \
  '[memory]  # for caf\xc3\xa9' 'odp = yes' 'relaxed_ordering = Yes' 'pool_spare = 64 KiB ' >typed.toml
run "$heddle" config -c typed.toml --json
expect_status 0
expect_equal "$stdout$stderr" "$clean"

# Valid TOML arrives as it is, and each value keeps to its row.
printf '%s\n' '[plugin]' "path = '''" /opt/arch=x86/lib "'''" 'owl = {a = " a ", b = 0.1}' 'owl2.c = -1_000' >valid.toml
run "$heddle" config -c valid.toml --json
expect_json '.settings | [.["plugin.path", "plugin.owl.a", "plugin.owl.b", "plugin.owl2.c"]] ==
  ["/opt/arch=x86/lib\n", " a ", "0.1", "-1000"]'
run "$heddle" config -c valid.toml
expect_equal "$(grep -v 'default$' <<<"$stdout" | tr -s ' ')" 'setting value from
plugin.path "/opt/arch=x86/lib\n" valid.toml:2
plugin.owl.a " a " valid.toml:5
plugin.owl.b 0.1 valid.toml:5
plugin.owl2.c -1000 valid.toml:6'

for pair in VERBS_PTH:VERBS_PATH MTU:VERBS_MTU provider:PROVIDER CONFG:CONFIG; do
  run env "HEDDLE_${pair%:*}=1" "$heddle" config -c clean.toml --json
  expect_error 0 "warning: HEDDLE_${pair%:*} is no setting, and is ignored. Did you mean HEDDLE_${pair#*:}?"
  expect_equal "$stdout" "$clean"
done

# refused LINE CAUSE
refused() {
  printf '%s\r\n' '[verbs]' '' "$1" >bad.toml
  run "$heddle" config -c bad.toml --json
  expect_error 2 "bad.toml:3: $2"
  expect_equal "$stdout" ""
}
refused 'gid_idx = 3' 'unknown setting "verbs.gid_idx". Did you mean verbs.gid_index?'
refused 'prot = [1]' 'unknown setting "verbs.prot". Did you mean verbs.port?'
refused 'mtu = 1500' 'verbs.mtu cannot be "1500": expected one of'
refused 'mtu: 1024' 'not valid TOML'

run "$heddle" config -c absent.toml
expect_error 2 "absent.toml: No such file"
run "$heddle" config --set verbs.port=0
expect_error 2 '--set: verbs.port cannot be "0"'

# A library whose own file is gone does not take the current folder for its own.
mkdir links heddle
echo 'no library' >heddle/heddle-owl.so
library=$(ldd "$heddle" | awk '$1 ~ /^libheddle[.]/ { print $3 }')
cp "$library" gone.so
exec 7<gone.so
rm gone.so
ln -s /proc/self/fd/7 "links/${library##*/}"
LD_LIBRARY_PATH=$PWD/links:${LD_LIBRARY_PATH:-/absent} run "$heddle" bw --bind 127.0.0.1 -p 0 -P owl
expect_error 2 'there is no heddle-owl.so in any known folder'
