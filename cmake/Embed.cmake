# hutch_embed(TARGET HEADER CONSTANT file...)
#
# Gives TARGET the header "embedded/HEADER.hpp", in which hutch::embedded::CONSTANT is an array of
# (file name, content) pairs. So the programs need no data files at run time.
function(hutch_embed target header constant)
  set(items "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} content)
    get_filename_component(name ${file} NAME)
    string(APPEND items "    {\"${name}\", R\"embedded(${content})embedded\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(root ${PROJECT_BINARY_DIR}/embedded/${target})
  file(CONFIGURE OUTPUT ${root}/embedded/${header}.hpp @ONLY CONTENT
"#pragma once
#include <array>
#include <string_view>
#include <utility>
namespace hutch::embedded {
inline constexpr auto ${constant} = std::to_array<std::pair<std::string_view, std::string_view>>({
@items@});
}
")
  target_include_directories(${target} SYSTEM PRIVATE ${root})
endfunction()
