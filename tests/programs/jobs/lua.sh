# Count words with a Lua coroutine, and keep the result in a temporary file.
# needs: lua5.4
set -euo pipefail
lua - <<'LUA'
local words = coroutine.wrap(function()
  for word in ("één twee drie"):gmatch("%S+") do coroutine.yield(word) end
end)
local file = io.tmpfile()
for word in words do file:write(word, " ", utf8.len(word), "\n") end
file:seek("set")
print(file:read("a"), _VERSION)
LUA
