set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(parsers hutch_egress hutch_init hutch_mcp)
# These two need nothing of the server, which would be slow to build with a sanitizer.
set(server_parsers ../src/front/envd/envelopes.cpp ../src/front/envd/multipart.cpp)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

if(HUTCH_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz fuzz/parsers.cpp ${server_parsers})
  target_link_libraries(fuzz PRIVATE ${parsers})
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
elseif(HUTCH_SANITIZE)
  find_package(GTest REQUIRED)
  # tests/unit/NAME tests src/NAME. The helper programs are static, so they are the release's.
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp fuzz/*.cpp)
  add_executable(unit_tests ${sources} ${server_parsers})
  target_link_libraries(unit_tests PRIVATE ${parsers} GTest::gmock GTest::gtest_main)
  target_compile_definitions(unit_tests PRIVATE
                             HUTCH_RELEASE_HELPERS="${PROJECT_SOURCE_DIR}/build/release/bin"
                             HUTCH_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/corpus")
  include(GoogleTest)
  gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)
else()
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/init/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|supervisor)\\.cpp$")
  add_executable(weak-init weak_init/main.cpp ${sources})
  set_source_files_properties(weak_init/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(weak-init PRIVATE hutch_wire)
  target_link_options(weak-init PRIVATE -static-pie)
  target_compile_options(weak-init PRIVATE -O1)

  add_executable(rogue-agent rogue_agent/main.cpp)
  target_link_libraries(rogue-agent PRIVATE hutch_agent)
  target_link_options(rogue-agent PRIVATE -static-pie)
  target_compile_options(rogue-agent PRIVATE -O1)

  add_executable(race ${PROJECT_SOURCE_DIR}/bench/race.cpp)
  target_link_libraries(race PRIVATE hutch_session)
endif()
