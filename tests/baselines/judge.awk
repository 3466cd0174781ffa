# Compares a baseline, the first file, with today's facts, the second, in any order. Prints each difference: "BREAK" if
# what was built or sent before may no longer work, and otherwise "added".

function may_grow(type) { return (type in is_sized) || type ~ /^heddle::(EndpointInfo|Finding)$/ }

FILENAME == ARGV[1] {
  old[++olds] = $0
  was[$0]
  if ($2 == "has") old_size[$1] = $3 + 0
  if ($1 ~ /\.size$/ && $2 $3 == "at0:") is_sized[substr($1, 1, length($1) - length(".size"))]
  next
}

{ is[$0] }

!($0 in was) {
  owner = $1
  sub(/\.[^.]*$/, "", owner)
  if ($2 == "has" && ($1 in old_size) && may_grow($1) && $3 + 0 > old_size[$1]) has_grown[$1]
  # What was padding holds anything in old programs, and their `size` covers it.
  is_within = $2 == "at" && (owner in old_size) && $3 + 0 < old_size[owner]
  print (is_within ? "BREAK, within the old size: " : "added: ") $0
}

END {
  for (n = 1; n <= olds; ++n) {
    $0 = old[n]
    if (!($0 in is) && !($2 == "has" && ($1 in has_grown))) print "BREAK, no longer so: " $0
  }
}
