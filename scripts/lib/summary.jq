# Turns the records of Meson's testlog.json into the closing lines of scripts/test, and sets its exit status.

def skip_reason:
  [(.stdout, .stderr) // "" | split("\n")[] | select(startswith("SKIP: "))[6:]] | first // "no reason given";

# So that the end of a long log is enough to tell what went wrong. The last lines of stderr may say it in other words.
def complaints:
  [(.stdout, .stderr) // "" | split("\n")[] | select(test("ERROR|FAIL|^ +(values|logged):"))][:6] as $marked
  | $marked + ([.stderr // "" | split("\n")[] | select(. != "")][-3:] - $marked)
  | map("\n    " + .[:300]) | add // "";

def judge:
  if .result == "OK" or .result == "EXPECTEDFAIL" then {passed: 1}
  elif .result == "SKIP" and $strict then {failed: "\(.name): may not skip in CI: \(skip_reason)"}
  elif .result == "SKIP" then {skipped: "\(.name): \(skip_reason)"}
  elif .result == "TIMEOUT" then {failed: "\(.name): timed out\(complaints)"}
  else {failed: "\(.name): \(.result), status \(.returncode)\(complaints)"}
  end;

map(judge)
| {passed: map(.passed // empty), failed: map(.failed // empty), skipped: map(.skipped // empty)}
| .failed += [$ARGS.positional[] | "a sanitizer's report: \(.)"]
| if .failed == [] and $meson_status != 0 then .failed = ["meson test: status \($meson_status)"] else . end
| "SKIPPED \(.skipped[])",
  "FAILED \(.failed[])",
  (select(.passed == [] and .failed == []) | "No test ran."),
  "\(.passed | length) passed, \(.failed | length) failed, \(.skipped | length) skipped",
  (select(.passed == [] or .failed != []) | "" | halt_error(1))
