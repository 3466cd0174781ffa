# Bash completion for heddle-softnic(1).
# shellcheck shell=bash

# _heddle_softnic_command INDEX WORD: completes the command that starts at COMP_WORDS[INDEX].
_heddle_softnic_command() {
  if declare -F _command_offset >/dev/null; then
    _command_offset "$1"
  elif ((COMP_CWORD == $1)); then
    mapfile -t COMPREPLY < <(compgen -c -- "$2")
  else
    compopt -o default
  fi
}

_heddle_softnic() {
  local index
  for ((index = 1; index < COMP_CWORD; ++index)); do
    if [[ ${COMP_WORDS[index]} == -- ]]; then
      _heddle_softnic_command $((index + 1)) "$2"
      return
    fi
  done
  if [[ $3 == --host ]]; then
    compopt -o default
    return
  fi
  local word=${COMP_LINE:0:COMP_POINT} options=(-- -h --help --host --set --doorbells={trap,poll} --odp={none,full,empty})
  options+=(--gpu --gpu={dmabuf,peer_memory,both,refused,blocked,none})
  word=${word##*[[:space:]]}
  mapfile -t COMPREPLY < <(compgen -W "${options[*]}" -- "$word")
  # Bash replaces only $2, the part after the "=".
  COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")
}

complete -F _heddle_softnic heddle-softnic
