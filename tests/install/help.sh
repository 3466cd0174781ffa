# shellcheck shell=bash
# What a command's --help lists, for the tests that hold the man pages and the completion to it.
export LC_ALL=C

subcommands_of() { "$1" --help | awk '/^Subcommands:/, /^$/ { if (/^  [a-z]/) print $1 }' | sort; }

# Prints the names, without values, of the options that start the lines on standard input.
option_names() { grep -oE '^ *-[^ ,]+(, ?-[^ ,]+)*' | tr , '\n' | sed 's/^ *//; s/=.*//' | sort -u; }

options_of() { "$@" --help | grep '^  -' | option_names; }

# expect_same WHAT LIST_FROM_HELP LIST_FOUND
expect_same() {
  [[ -n $2 ]] || fail "--help gave nothing for $1"
  run diff <(sort <<<"$2") <(sort <<<"$3")
  # shellcheck disable=SC2154
  ((status == 0)) || fail "$1 differ from --help, which has the lines marked <"
}
