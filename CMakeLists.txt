cmake_minimum_required(VERSION 3.22)
project(hutch VERSION 0.1.0 LANGUAGES CXX)

option(HUTCH_TESTS "Build the tests and benchmarks" ON)
option(HUTCH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Folders.cmake)
include(cmake/Embed.cmake)

add_subdirectory(src)
if(HUTCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
