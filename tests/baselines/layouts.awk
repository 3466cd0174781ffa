# Turns `readelf --debug-dump=info` into one line for each size, member, enumerator, constant and typedef whose full
# name matches the variable `wanted`. An enumerator of a nameless enum goes by its own name.

/^ *<[0-9]+><[0-9a-f]+>: Abbrev Number: [1-9]/ {
  split($1, parts, /[<>]+/)
  entry = order[++entries] = parts[3]
  at_depth[parts[2]] = entry
  tag[entry] = substr($NF, length("(DW_TAG_") + 1, length($NF) - length("(DW_TAG_)"))
  parent[entry] = at_depth[parts[2] - 1]
  if (tag[entry] ~ /^(formal_parameter|subrange_type)$/) child[parent[entry], ++children[parent[entry]]] = entry
  next
}

$2 ~ /^DW_AT_(name|type|byte_size|alignment|data_member_location|bit_size|data_bit_offset|const_value|upper_bound):?$/ {
  attribute = substr($2, length("DW_AT_") + 1)
  sub(/:$/, "", attribute)
  sub(/^[^:]*: (\(indirect[^)]*\): )?/, "")
  sub(/[ \t]+$/, "")
  if (attribute == "type") gsub(/^<0x|>$/, "")
  value[entry, attribute] = $0
}

# readelf chooses the base by the width in which the compiler stored the number.
function number(text,    sum, i) {
  if (text !~ /^0x/ || length(text) > 15) return text
  for (i = 3; i <= length(text); ++i) sum = 16 * sum + index("123456789abcdef", substr(text, i, 1))
  return sprintf("%.0f", sum)
}

function full_name(e,    outer) {
  outer = parent[e]
  if (tag[outer] == "enumeration_type" && value[outer, "name"] == "") outer = parent[outer]
  if (tag[outer] == "subprogram") return ""
  if (tag[outer] == "compile_unit") return value[e, "name"]
  return full_name(outer) (tag[e] == "member" ? "." : "::") value[e, "name"]
}

function type_of(e,    type, list, i) {
  type = value[e, "type"]
  if (type == "") return "void"
  if (tag[type] == "pointer_type") return type_of(type) "*"
  if (tag[type] ~ /reference_type$/) return type_of(type) (tag[type] ~ /^rvalue/ ? "&&" : "&")
  if (tag[type] ~ /^(const|volatile|restrict|atomic)_type$/) return type_of(type) " " substr(tag[type], 1, length(tag[type]) - 5)
  for (i = 1; i <= children[type]; ++i) {
    if (tag[type] == "array_type") list = list "[" (number(value[child[type, i], "upper_bound"]) + 1) "]"
    else list = list (i > 1 ? ", " : "") type_of(child[type, i])
  }
  if (tag[type] == "subroutine_type") list = "(" list ")"
  return list == "" ? full_name(type) : type_of(type) list
}

function fact(e) {
  if (value[e, "const_value"] != "") return "= " number(value[e, "const_value"])
  if (tag[e] == "typedef") return "is " type_of(e)
  if (value[e, "bit_size"] != "") return "at bit " value[e, "data_bit_offset"] ": " type_of(e) ":" value[e, "bit_size"]
  if (tag[e] == "member" && tag[parent[e]] == "union_type") return "at 0: " type_of(e)
  if (value[e, "data_member_location"] != "") return "at " number(value[e, "data_member_location"]) ": " type_of(e)
  if (value[e, "byte_size"] == "" || value[e, "name"] == "") return ""
  return "has " number(value[e, "byte_size"]) " bytes" (value[e, "alignment"] ? ", aligned to " value[e, "alignment"] : "")
}

END {
  for (n = 1; n <= entries; ++n) {
    e = order[n]
    if (tag[e] !~ /^(member|inheritance|variable|enumerator|typedef|(structure|class|union|enumeration)_type)$/) continue
    name = full_name(e) (tag[e] == "inheritance" ? "(base)" : "")
    if (name ~ wanted && fact(e) != "") print name, fact(e)
  }
}
