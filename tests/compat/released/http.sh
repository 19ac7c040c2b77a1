#!/usr/bin/env bash
# A user's script, written against the routes of commit 811ac79. It must go on working unchanged.
# It takes the path of a server's socket.
# shellcheck disable=SC2016 # the sandbox's shell expands these
set -Eeuo pipefail
trap 'echo "line $LINENO failed" >&2' ERR
socket=$1

request() { curl -sS --noproxy '*' --unix-socket "$socket" "${@:2}" "http://localhost$1"; }
api() { request "/v1/sessions$1" --fail-with-body "${@:2}"; }
call() { api "/kept/$1" -d "${2:-"{}"}" "${@:3}"; }
status() { request "/v1/sessions$1" -o body -w '%{http_code}' "${@:2}"; }
# The input is JSON, for which this jq expression is true.
holds() { [[ $(jq "$@") == true ]]; }

request /health | holds '.ok'
request /openapi.json | holds '.paths["/v1/sessions/{id}/run_command"].post.operationId == "run_command"'
api '' -d '{"id": "kept", "policy": "limits.memory = \"1G\""}' | holds '.id == "kept" and .created and .last_used'
api '' | holds '[.sessions[].id] == ["kept"]'

call run_command '{"command": "cat; echo $A $PWD >&2; touch /workspace/new; exit 3", "stdin": "fed",
  "env": {"A": "b"}, "cwd": "/tmp", "timeout": 60, "changes": true}' |
  holds '.outcome == "exited" and .exit_code == 3 and .signal == null and .stdout == "fed" and
    .stderr == "b /tmp\n" and .truncated == false and .leftovers == 0 and .duration_ms > 0 and
    .usage.peak_memory_bytes > 0 and .blocked == [] and .changes == [{path: "new", kind: "created"}]'
call run_command '{"argv": ["cat"], "stdin_base64": "/w==", "exact": true}' | holds '.stdout_base64 == "/w=="'
# The released TypeScript client tells these lines apart by their first key.
call run_command '{"command": "echo hi"}' -H 'Accept: application/x-ndjson' |
  holds --slurp '.[0] == {stream: "stdout", base64: "aGkK"} and map(keys_unsorted[0]) == ["stream", "outcome"]'
once() { call run_command '{"command": "date +%N"}' -H 'Idempotency-Key: once' -D headers; }
[[ $(once) == "$(once)" ]]
grep -qi '^Idempotent-Replayed: true' headers
call run_python '{"code": "6 * 7"}' | holds '.value == "42" and .error == null and .images == [] and .state_lost == false'
request /metrics >metrics
grep -q '^hutch_commands_total' metrics

call start_job '{"command": "read; stty size", "terminal": true}' | holds '.job == 1'
call resize_job '{"job": 1, "rows": 50, "columns": 132}' | holds '. == {}'
call write_job '{"job": 1, "input": "\n"}' | holds '. == {}'
call read_job '{"job": 1, "wait": 60, "until_end": true, "stdout_from": 2}' |
  holds '.stdout == "50 132\r\n" and .stdout_end == 10 and .running == false and .result.exit_code == 0'
call start_job '{"command": "sleep 600"}' | holds '.job == 2'
call kill_job '{"job": 2, "signal": 9}' | holds '. == {}'
call list_jobs | holds '.jobs[1].command == "sleep 600"'

api '/kept/upload?name=a%20b' -X PUT -d given | holds '. == {}'
[[ $(api '/kept/file?path=uploads/a%20b') == given ]]
call remove_upload '{"name": "a b"}' | holds '. == {}'
api '/kept/file?path=dir/note' -X PUT -d 'one two' | holds '. == {}'
call edit_file '{"path": "dir/note", "old_text": "two", "new_text": "three"}' | holds '. == {}'
call read_file '{"path": "dir/note", "offset": 4}' | holds '.text == "three" and .size == 5'
call list_files '{"path": "dir"}' | holds '.files[0] | .name == "note" and .size == 9 and .mode == 420 and .modified'
call stat_file '{"path": "dir"}' | holds '.type == "directory"'
call remove_file '{"path": "new"}' | holds '. == {}'

call snapshot '{"name": "one"}' | holds '. == {}'
call write_file '{"path": "dir/note", "content": "second"}' | holds '. == {}'
call fork '{"id": "forked"}' | holds '.id == "forked"'
call restore '{"name": "one"}' | holds '. == {}'
api /kept/archive -o kept.tar
api '/imported/archive?policy=limits.pids%3D77' -T kept.tar | holds '.id == "imported"'
[[ $(api '/imported/file?path=dir/note') == 'one three' && $(api '/forked/file?path=dir/note') == second ]]
call describe | holds '.snapshots == ["one"] and .policy.limits.memory == "1GiB" and .disk.enforcement == "none"'
call delete_snapshot '{"name": "one"}' | holds '. == {}'

call tighten '{"policy": "commands.allow = [\"cat\"]"}' | holds '. == {}'
call run_command '{"command": "ls"}' | holds '.outcome == "refused" and .blocked[0].layer == "command"'
call read_audit '{"after": 0, "blocked": true}' | holds '.records[-1] | .outcome == "refused" and .seq > 0'
call audit_report | holds '.ok and .problem == "" and (.headlines | length > 0) and .html'
call mcp '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read_file", "arguments": {"path": "dir/note"}}}' |
  holds '.result.content[0].text == "one three"'

token=$(api /kept/token -X POST | jq -r .token)
[[ $token == hutch-session-* ]]
[[ $(status /kept/describe -d '{}' -H "Authorization: Bearer $token") == 200 ]]
[[ $(status '' -H "Authorization: Bearer $token") == 401 ]]
[[ $(status '/kept/file?path=new') == 404 ]]
holds '.error | .code == "not_found" and .message and .hint and .errno == 2' <body
[[ $(status /kept/run_command -d '{"unknown": 1}') == 400 ]]
[[ $(status /absent/describe -d '{}') == 404 ]]
[[ $(status /kept/fork -d '{"id": "forked"}') == 409 ]]

call stop | holds '. == {}'
for id in kept forked imported; do api "/$id" -X DELETE | holds '. == {}'; done
api '' | holds '.sessions == []'
echo ok
