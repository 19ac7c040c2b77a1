# Configure, build and test a C project with CMake and Ninja.
# needs: cmake ninja-build gcc libc6-dev
set -euo pipefail
echo 'int main(void) { return 0; }' >check.c
cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.22)
set(CMAKE_INSTALL_PREFIX /usr)
project(check C)
include(GNUInstallDirs)
find_package(Threads REQUIRED)
cmake_host_system_information(RESULT system QUERY DISTRIB_PRETTY_NAME)
file(WRITE found "${system} ${CMAKE_C_COMPILER_ID} ${CMAKE_INSTALL_LIBDIR}\n")
add_executable(check check.c)
enable_testing()
add_test(NAME check COMMAND check)
CMAKE
cmake -G Ninja -B build >&2
cmake --build build >&2
ctest --test-dir build | grep 'tests passed'
cat found
