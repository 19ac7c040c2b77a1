#!/usr/bin/env bash
# A user's script, written against the command line of commit 811ac79. It must go on working unchanged.
# shellcheck disable=SC2016 # the sandbox's shell expands these
set -Eeuo pipefail
trap 'echo "line $LINENO failed" >&2' ERR

# The input is JSON, for which this jq expression is true.
holds() { [[ $(jq "$@") == true ]]; }
# exits STATUS ARGUMENT...
exits() {
  local status=0
  hutch "${@:2}" || status=$?
  [[ $status == "$1" ]]
}

hutch doctor --json | holds '.ok and all(.checks[]; .name and .ok)'
printf '[limits]\nmemory = "1G"\n[environment]\nGREETING = "hello"\n' >policy.toml
hutch policy check policy.toml >/dev/null
hutch policy show policy.toml --toml >whole.toml
grep -q '^memory = "1GiB"' whole.toml

[[ $(echo fed | hutch run -p whole.toml -e A=b --cwd /tmp 'cat; echo $GREETING $A $PWD') == $'fed\nhello b /tmp' ]]
[[ $(hutch run --profile strict --memory 256M --pids 50 --cpus 1 -- echo '$A') == '$A' ]]
exits 3 run 'exit 3'
exits 124 run --json --timeout 100ms 'sleep 600' | holds '.outcome == "timeout" and .exit_code == 124'
exits 2 run --json 'getent ahosts files.invalid' | holds '.blocked[0] | .layer == "network" and .target == "files.invalid"'
exits 125 session show absent --json | holds '.error.code == "session_not_found"'
mkdir work
printf '#!/bin/sh\necho ran\n' >tool
chmod +x tool
hutch run -w work -u tool --changes --json 'uploads/tool >new' | holds '.changes == [{path: "new", kind: "created"}]'
[[ $(<work/new) == ran ]]
hutch learn 'cat /dev/null' >learned.toml
hutch run -p learned.toml 'cat /dev/null'

[[ $(hutch session create kept -p policy.toml) == kept ]]
hutch session start kept
hutch session list --json | holds '.sessions[0] | .id == "kept" and .running and .created and .last_used'
job=$(hutch run -s kept --background 'cat; exit 4')
echo fed | hutch session write kept "$job" --close
exits 4 session wait kept "$job" >/dev/null
[[ $(hutch session logs kept "$job" -f) == fed ]]
job=$(hutch run -s kept --background 'sleep 600')
hutch session kill kept "$job" --signal KILL
exits 137 session wait kept "$job" 2>/dev/null
hutch session jobs kept --json | holds '[.jobs[].running] == [false, false]'

hutch upload kept tool
[[ $(hutch run -s kept uploads/tool) == ran ]]
hutch upload kept --remove tool
echo first | hutch files put kept - dir/note
hutch files ls kept dir --json | holds '.files[0] | .name == "note" and .type == "file" and .size == 6'
hutch files get kept dir/note copy
[[ $(<copy) == first ]]

hutch session snapshot kept one
hutch files rm kept dir
hutch session fork kept forked >/dev/null
hutch session restore kept one
exits 125 files get forked dir/note copy --json | holds '.error.code == "not_found"'
hutch session export kept - | hutch session import imported - --pids 77 >/dev/null
[[ $(hutch files get imported dir/note -) == first ]]
hutch session show kept --json | holds '.snapshots == ["one"] and .policy.limits.memory == "1GiB"'
hutch session snapshot kept one --delete

echo 'commands.allow = ["cat"]' >narrow.toml
hutch session tighten kept -p narrow.toml
exits 126 run -s kept --json ls | holds '.outcome == "refused"'
hutch audit kept --check --json | holds '.ok and .records > 0'
hutch audit kept --blocked --layer command --since 1h --json | holds '.records[-1].outcome == "refused"'
hutch audit kept --html report.html >/dev/null
grep -q '<html' report.html
echo '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}' | hutch mcp -s kept |
  holds '["run_command", "run_python", "read_file", "write_file", "edit_file"] - [.result.tools[].name] == []'

hutch session stop kept
hutch session show kept --json | holds '.running == false'
hutch session gc --idle 24h
for id in kept forked imported; do hutch session delete "$id"; done
hutch session list --json | holds '.sessions == []'
echo ok
