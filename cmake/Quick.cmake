# With HUTCH_QUICK, the headers that most folders read are parsed once. It is off by default,
# because it hides a missing #include and ccache cannot store what it compiles.
if(HUTCH_QUICK)
  # A precompiled header fits only code with the same options, so programs get the libraries' -fPIC.
  add_compile_options(-fPIC -w)
  # Without optimisation, each use of std::move would otherwise be compiled as a function.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
    add_compile_options(-ffold-simple-inlines)
  endif()
  set(headers <algorithm> <array> <atomic> <charconv> <chrono> <condition_variable> <filesystem>
              <functional> <list> <map> <memory> <mutex> <optional> <set> <span> <string> <thread>
              <variant> <vector> <tl/expected.hpp>)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  foreach(kind standard json)
    add_library(precompiled_${kind} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
    target_link_libraries(precompiled_${kind} PRIVATE tl::expected)
    target_precompile_headers(precompiled_${kind} PRIVATE ${headers})
  endforeach()
  target_precompile_headers(precompiled_json PRIVATE <nlohmann/json.hpp>)
endif()

# hutch_use_precompiled(TARGET FOLDER)
function(hutch_use_precompiled target folder)
  if(NOT HUTCH_QUICK)
    return()
  endif()
  if(folder MATCHES "^(service/|front/|host$)")
    target_precompile_headers(${target} REUSE_FROM precompiled_json)
  else()
    target_precompile_headers(${target} REUSE_FROM precompiled_standard)
  endif()
endfunction()
