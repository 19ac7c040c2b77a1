# Compile C++ with Clang, which finds GCC's libraries and chooses defaults by the distribution.
# needs: clang-16 g++
set -euo pipefail
cat >sum.cpp <<'CPP'
#include <cstdio>
#include <vector>
int main() { for (int n : std::vector{1, 2, 3}) std::printf("%d\n", n * n); }
CPP
clang++-16 -std=c++17 sum.cpp -o sum
./sum
sha256sum sum
