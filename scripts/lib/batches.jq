# From a compilation database, makes one whose entries each stand for the sources of one target.
# Needs $root, $lint and $sources, the project's own files. An entry's `sources` lists those that it stands for.
def folder: sub("/[^/]*$"; "");
def suffix: sub(".*\\."; "");

map(.source = (.file | ltrimstr("../") | ltrimstr($root + "/")))
| map(select(.source | IN($sources[])))
| unique_by(.source)
| group_by([(.source | suffix), (.output | folder)])
| to_entries
| map(
    # The analyser looks into included sources only under this name.
    "\($lint)/\(.value[0].source | folder)/UnifiedSource\(.key).\(.value[0].source | suffix)" as $file
    | .value[0] as $first
    | {
        directory: $first.directory,
        command: ($first.command | rtrimstr($first.file) + ($file | @sh)),
        file: $file,
        sources: (.value | map(.source))
      }
  )
