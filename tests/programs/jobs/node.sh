# Format numbers and dates, compress data and start a worker thread in Node.js.
# needs: nodejs
set -euo pipefail
node - <<'JS'
const { Worker } = require("node:worker_threads");
const os = require("node:os");
console.log(new Intl.NumberFormat("de-DE").format(1234567.8));
console.log(new Date(0).toLocaleString("en-GB", { timeZone: "Asia/Tokyo" }));
console.log(Intl.DateTimeFormat().resolvedOptions());
console.log(require("node:zlib").brotliCompressSync("aaaaaaaaaaaaaaaa").toString("hex"));
console.log(os.cpus()[0].model, Object.keys(os.networkInterfaces()));
new Worker("console.log('from the worker')", { eval: true });
JS
