# Make a Rust project with Cargo, then test it and run it offline.
# needs: cargo-web rustc-web gcc libc6-dev
set -euo pipefail
cargo new --quiet --vcs none squares
cd squares
cat >src/main.rs <<'RUST'
fn total(n: u32) -> u32 { (1..=n).map(|k| k * k).sum() }
fn main() { println!("{}", std::thread::spawn(|| total(10)).join().unwrap()); }
#[test]
fn three() { assert_eq!(total(3), 14); }
RUST
cargo test --offline --quiet | grep -o '1 passed'
cargo run --offline --quiet
