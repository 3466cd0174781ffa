# Puts one of the programs of docs/tutorial.md together, as its reader would. A block's first line says where it goes.
#
# Usage: awk -v name=server.cpp -f tutorial.awk tutorial.md
$0 == "```" { place = "" }
place != "" { code[place] = code[place] $0 "\n" }
previous == "```cpp" {
  if ($0 !~ /^\/\/ (server|client)\.cpp(: add|: in place of the loop)?$/) {
    print FILENAME ":" FNR ": this block does not say where it goes" >"/dev/stderr"
    exit 1
  }
  place = substr($0, 4)
}
{ previous = $0 }

END {
  count = split(code[name], lines, "\n")
  for (i = 1; i < count; ++i) {
    if (lines[i] ~ /Later steps go here/) printf "%s", code[name ": add"]
    else if (lines[i] ~ /while \(true\) worker.wait/) printf "%s", code[name ": in place of the loop"]
    else print lines[i]
  }
}
