#!/usr/bin/env bash
# Typed into a real shell, the installed completion offers what --help lists, and fitting values.
#
# Usage: completion.sh BUILD_FOLDER BINDIR DATADIR bash|zsh
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/install/help.sh
source "$root/tests/install/help.sh"
shell=$4

install_and_move "$1"
export PATH=$tree$2:$PATH DATA=$tree$3 HOME=$scratch TERM=dumb INPUTRC=/dev/null

# In both shells, Ctrl-O inserts every match.
cat >.bashrc <<'BASH'
for file in "$DATA"/bash-completion/completions/*; do source "$file"; done
bind '"\C-o": insert-completions'
BASH
cat >.zshrc <<'ZSH'
fpath=("$DATA/zsh/site-functions" $fpath)
autoload compinit && compinit -u
_insert_all() { _main_complete; compstate[insert]=all }
zle -C insert-all complete-word _insert_all
bindkey -e '^O' insert-all
ZSH

# typed KEYS: prints the words of the line that they leave. Ctrl-A goes to its start, to make it harmless.
typed() {
  rm -f line
  printf '%s\001>line printf "%%s\\n" \nexit\n' "$1" | timeout 20 script -qc "$shell -i" /dev/null >terminal
  cat line
}
# offered LINE: every match for its last word.
offered() { typed "$1"$'\017' | tail -n "+$(wc -w <<<"$1.")"; }
# expect_tab LINE LINE_AFTER_TAB
expect_tab() { expect_equal "$(typed "$1"$'\t' | paste -sd ' ')" "$2"; }

expect_same "the subcommands offered" "$(subcommands_of heddle)" "$(offered 'heddle ')"
expect_same "the options offered" "$(options_of heddle)" "$(offered 'heddle -')"
for subcommand in $(subcommands_of heddle); do
  expect_same "the options offered for $subcommand" "$(options_of heddle "$subcommand")" \
    "$(offered "heddle $subcommand -")"
done

# The help for each of these is a list of its values.
for option in --op --atomic_type --buffers --pattern; do
  values=$(heddle bw --help | sed -nE "s/^  (-.,)?$option ([A-Z]+ +(For bw: )?)?//p" | sed 's/(the default)//; s/ or /,/')
  expect_same "the values offered for $option" "$(grep -oE '[a-z_]+' <<<"$values")" "$(offered "heddle bw $option ")"
done
expect_same "the settings offered" "$(heddle config --json | jq -r '.settings | keys[]')" \
  "$(offered 'heddle bw --set ' | tr -d =)"

touch cluster.toml
expect_tab 'heddle pi' 'heddle pingpong'
expect_tab 'heddle bw --local --veri' 'heddle bw --local --verify'
expect_tab 'heddle bw -P t' 'heddle bw -P tcp'
expect_tab 'heddle bw -P ofi:t' 'heddle bw -P ofi:tcp'
expect_tab 'heddle bw --op=pu' 'heddle bw --op=put'
expect_tab 'heddle info --set verbs.gid_i' 'heddle info --set verbs.gid_index='
expect_tab 'heddle config -c clu' 'heddle config -c cluster.toml'
expect_tab 'heddle bw -n clu' 'heddle bw -n clu'
expect_tab 'heddle bw -n --veri' 'heddle bw -n --veri'

if [[ -e $tree$2/heddle-softnic ]]; then
  expect_same "the options offered for heddle-softnic" "$(options_of heddle-softnic)" \
    "$(offered 'heddle-softnic -' | grep -vx -- -- | option_names)"
  for choice in $(heddle-softnic --help | grep -oE '^  --[a-z]+=[a-z]+'); do
    expect_tab "heddle-softnic ${choice%?}" "heddle-softnic $choice"
  done
  expect_tab 'heddle-softnic --host clu' 'heddle-softnic --host cluster.toml'
  expect_tab 'heddle-softnic -- heddle-soft' 'heddle-softnic -- heddle-softnic'
fi
