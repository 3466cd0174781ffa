#!/usr/bin/env bash
# compare against a server, which offers less than the client has. Runs under heddle-softnic.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

# Only with a secret does it describe its host.
export HEDDLE_SECURITY_SECRET=0123456789abcdef
start_server compare --serve -P verbs --set 'ofi.device=<script>alert("server")</script>'
echo '{"not": "a request"}' >"/dev/tcp/127.0.0.1/$port"

run "$heddle" compare 127.0.0.1 -p "$port" -P verbs,tcp -s 100 -n 10 --op get --verify --rounds 2 --json --html page.html
expect_status 0
expect_json '[.runs[] | .path + " " + .test] == ["mlx5 pingpong", "mlx5 bw", "generic pingpong", "generic bw"]'
expect_json "all(.runs[]; $sound and .op == \"get\" and .results[0].verified) and .failed == []"
expect_json '.skipped == [{provider: "tcp", reason: "on the server: not among the providers that it offers"}]'
expect_equal "$(sed -n 's/.*serving \(.*\) on verbs (\(.*\))/\2 \1/p' server.err | paste -sd,)" \
  "mlx5 pingpong,mlx5 bw,generic pingpong,generic bw,generic pingpong,generic bw,mlx5 pingpong,mlx5 bw"
expect_json '(.server.settings | contains("<script>")) and (.client.settings | contains("<script>") | not)'
expect_contains "$(<page.html)" 'ofi.device = &lt;script&gt;alert(&quot;server&quot;)&lt;/script&gt;'
expect_lacks "$(<page.html)" '<script'

run "$heddle" bw 127.0.0.1 -p "$port" -P verbs
expect_error 1 "127.0.0.1:$port"
expect_contains "$stderr" "it is a compare server"

run "$heddle" compare 127.0.0.1 -p "$port" -P verbs --set verbs.path=generic -s 128K -n 3 --buffers fresh --rounds 1 --json
expect_status 0
expect_json '[.runs[].path] == ["generic", "generic"]'
expect_json '.runs[1] | .buffers == "fresh" and (.results[0].cache | .hits == 0 and .misses >= 3)'
expect_contains "$(<server.err)" "it is no \`heddle compare\` or \`heddle doctor\` client"

# Why it lacks a provider names its devices, which only a client with the secret may learn.
for secret in "$HEDDLE_SECURITY_SECRET" ''; do
  export HEDDLE_SECURITY_SECRET=$secret
  start_server compare --serve -P verbs,tcp --set verbs.device=private0
  run "$heddle" compare 127.0.0.1 -p "$port" -P verbs --json
  expect_json ".skipped[0].reason | startswith(\"on the server\") and contains(\"private0\") == (\"$secret\" != \"\")"
  expect_contains "$(<server.err)" private0
done
