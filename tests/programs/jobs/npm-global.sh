# Install a local package's command with npm -g, run it by name and remove it.
# needs: nodejs npm
# quick
set -euo pipefail
mkdir shout
echo '{"name": "shout", "version": "2.1.0", "bin": "shout.js"}' >shout/package.json
printf '%s\n' '#!/usr/bin/env node' 'console.log(process.argv[2].toUpperCase())' >shout/shout.js
export npm_config_offline=true npm_config_audit=false
npm install -g --install-links ./shout >&2
shout ahoy
npm uninstall -g shout >&2
