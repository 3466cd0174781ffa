#compdef heddle
# Zsh completion for heddle(1). Subcommands, options and settings come from the command itself.

local program=${~words[1]} help line name value
local -a subcommand specs match mbegin mend
if ((CURRENT > 2)); then
  subcommand=($words[2])
  shift words
  ((CURRENT--))
fi
help=$($program $subcommand --help 2>/dev/null) || return

for line in ${(f)help}; do
  # An option's names, the name of its value if it takes one, and what it does.
  [[ $line =~ '^  (-[^ ]+) ?([^ ]*) *(.*)' ]] || continue
  case $match[1] in
    --op) value='(send put get atomic am call)' ;;
    *--atomic_type) value='(fetch_add compare_swap swap)' ;;
    --buffers) value='(reuse fresh pool shared device)' ;;
    --gpu-side) value='(both client server)' ;;
    --pattern) value='(pairs incast alltoall)' ;;
    *--mtu) value='(256 512 1024 2048 4096)' ;;
    *--provider) value='(auto shm verbs tcp ofi ofi\:tcp ofi\:verbs)' ;;
    *--ib-dev | *--device) value='{compadd /sys/class/infiniband/*(N\:t)}' ;;
    *--config | --html | --baseline | *--write) value=_files ;;
    --set) value='{compadd -S = ${${${(f)"$($program config 2>/dev/null)"}[2,-1]}%% *}}' ;;
    *) value=' ' ;;
  esac
  for name in ${(s:,:)match[1]}; do
    # A long option's value may follow an "=".
    [[ $name == --* && -n $match[2] ]] && name+="="
    specs+=("*${name}[${match[3]//[][]/}]${match[2]:+:$match[2]:$value}")
  done
done

if ((! $#subcommand)); then
  local -a subcommands
  for line in ${(f)${${help#*Subcommands:}%%$'\n\n'*}}; do
    [[ $line =~ '^  ([a-z]+) +(.*)' ]] && subcommands+=("$match[1]:$match[2]")
  done
  specs+=('1:subcommand:{_describe subcommand subcommands}')
elif [[ $help == *'[host]'* ]]; then
  specs+=('1:host:_hosts')
elif [[ $help == *'[file]'* ]]; then
  specs+=('1:file:_files')
fi
_arguments $specs
