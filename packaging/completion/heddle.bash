# Bash completion for heddle(1). Subcommands, options and settings come from the command itself.
# shellcheck shell=bash

# _heddle_candidates COMMAND SUBCOMMAND PREVIOUS_WORD WORD
_heddle_candidates() {
  local help
  help=$("$1" ${2:+"$2"} --help 2>/dev/null) || return
  case $3 in
    --op) echo send put get atomic am call ;;
    -A | --atomic_type) echo fetch_add compare_swap swap ;;
    --buffers) echo reuse fresh pool shared device ;;
    --gpu-side) echo both client server ;;
    --pattern) echo pairs incast alltoall ;;
    -m | --mtu) echo 256 512 1024 2048 4096 ;;
    -P | --provider) echo auto shm verbs tcp ofi ofi:tcp ofi:verbs ;;
    -d | --ib-dev | --device) command ls /sys/class/infiniband 2>/dev/null ;;
    --set) "$1" config 2>/dev/null | awk 'NR > 1 { print $1 "=" }' ;;
    *)
      # In the help, one space after an option's names starts the name of its value.
      if [[ $3 == -* && $help =~ $'\n  '(-.,)?"$3"(,[^ ]*)?\ [^\ ] ]]; then
        return
      elif [[ $4 == -* ]]; then
        awk '/^  -/ { gsub(",", " ", $1); print $1 }' <<<"$help"
      elif [[ -z $2 ]]; then
        awk '/^Subcommands:/, /^$/ { if (/^  [a-z]/) print $1 }' <<<"$help"
      elif [[ $help == *'[host]'* ]]; then
        compgen -A hostname
      fi
      ;;
  esac
}

_heddle() {
  # COMP_WORDS is no use here, since it is also split at ":" and "=".
  local line=${COMP_LINE:0:COMP_POINT} words subcommand=''
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=('')
  local word=${words[-1]} previous=${words[-2]}
  ((${#words[@]} == 2)) || subcommand=${words[1]}
  [[ $word != --*=* ]] || previous=${word%%=*} word=${word#*=}

  case $previous in
    -c | --config | --html | --baseline | -w | --write) compopt -o default ;;
    --set) compopt -o nospace ;;
    *) [[ $subcommand != replay ]] || compopt -o default ;;
  esac
  local candidates
  candidates=$(_heddle_candidates "${1/#\~/$HOME}" "$subcommand" "$previous" "$word")
  mapfile -t COMPREPLY < <(compgen -W "$candidates" -- "$word")
  # Bash replaces only $2, the part after the last ":" or "=".
  COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")
}

complete -F _heddle heddle
