# Build a threaded C++ program with make, and run it.
# needs: g++ make
set -eu
cat >main.cpp <<'CPP'
#include <cstdio>
#include <thread>
int main() { std::thread([] { std::puts("built"); }).join(); }
CPP
make -s -j2 main LDLIBS=-pthread
test "$(./main)" = built
