# Allocate far more than the memory limit in Node.js, while keeping little of it alive.
# needs: nodejs
# flags: --memory 256M --timeout 60s
set -euo pipefail
node - <<'JS'
const window = [];
let total = 0;
for (let n = 0; n < 12000; n++) {
  window.push(new Array(12500).fill(n));
  if (window.length > 700) total += window.shift()[0];
}
console.log(total);
JS
