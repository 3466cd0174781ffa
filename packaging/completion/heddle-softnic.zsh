#compdef heddle-softnic
# Zsh completion for heddle-softnic(1).

local dashes=${words[(i)--]}
if ((dashes < CURRENT)); then
  shift $dashes words
  ((CURRENT -= dashes))
  _normal
else
  _arguments \
    {-h,--help}'[list the options]' \
    '--host[take the devices from a file]:description:_files' \
    '--set[start or end a fault of the running fabric]:device: :fault:(port_down lose_packets lose_acks delay_packets fatal restore)' \
    '--gpu=-[add software GPUs]::how the devices reach them:(dmabuf peer_memory both refused blocked none)' \
    '--doorbells=-[how stores to doorbell registers are seen]:mode:(trap poll)' \
    '--odp=-[the on-demand paging to offer]:operations:(none full empty)'
fi
