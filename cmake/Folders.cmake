# hutch_folder(PATH [USES folder...] [LIBRARIES target...])
#
# Makes src/PATH into the static library hutch_NAME, where NAME is the last part of PATH. It may
# include only from the folders that it names, and each of those must have been declared before it.
function(hutch_folder path)
  cmake_parse_arguments(PARSE_ARGV 1 folder "" "" "USES;LIBRARIES")
  cmake_path(GET path FILENAME name)
  set(source_dir ${PROJECT_SOURCE_DIR}/src/${path})
  foreach(used IN LISTS folder_USES)
    cmake_path(GET used FILENAME used_name)
    if(NOT TARGET hutch_${used_name})
      message(FATAL_ERROR "${path} cannot use ${used}, which is not in a layer beneath it.")
    endif()
    list(APPEND folder_LIBRARIES hutch_${used_name})
  endforeach()

  file(GLOB files CONFIGURE_DEPENDS ${source_dir}/*.cpp ${source_dir}/*.hpp)
  list(JOIN folder_USES "," uses)
  set(checked ${CMAKE_CURRENT_BINARY_DIR}/${name}.checked)
  add_custom_command(
    OUTPUT ${checked} DEPENDS ${files} COMMENT "Checking what ${path} includes" VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR}/src -DFOLDER=${path} -DUSES=${uses}
            -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    COMMAND ${CMAKE_COMMAND} -E touch ${checked})

  set(sources ${files})
  list(FILTER sources EXCLUDE REGEX "(/main\\.cpp|\\.hpp)$")
  if(sources)
    add_library(hutch_${name} STATIC ${sources} ${checked})
    set(scope PUBLIC)
  else()
    add_library(hutch_${name} INTERFACE ${checked})
    set(scope INTERFACE)
  endif()
  target_include_directories(hutch_${name} ${scope} ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(hutch_${name} ${scope} tl::expected ${folder_LIBRARIES})
  if(sources)
    hutch_use_precompiled(hutch_${name} ${path})
  endif()
endfunction()

# hutch_program(NAME FOLDER [STATIC | PREFER_STATIC])
#
# Makes src/FOLDER/main.cpp into a program. One that runs inside a sandbox is STATIC, because the
# host's libraries may not be there. Dynamic linking costs more than all of a sandbox's namespaces,
# so the other programs that a start runs are static too, where the system has the libraries for it.
function(hutch_program name folder)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/src/${folder}/main.cpp)
  cmake_path(GET folder FILENAME library)
  target_link_libraries(${name} PRIVATE hutch_${library})
  hutch_use_precompiled(${name} ${folder})
  if(HUTCH_SANITIZE)
    return()
  endif()
  if("STATIC" IN_LIST ARGN OR ("PREFER_STATIC" IN_LIST ARGN AND HUTCH_HAS_STATIC_ARCHIVE))
    target_link_options(${name} PRIVATE -static-pie)
  endif()
endfunction()
