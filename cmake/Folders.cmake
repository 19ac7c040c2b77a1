# hutch_folder(NAME [USES folder...] [LIBRARIES target...])
#
# Makes src/NAME into the static library hutch_NAME. Its headers are reachable only through that
# target, so a folder that includes from one that it does not use fails to compile.
function(hutch_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 folder "" "" "USES;LIBRARIES")
  set(source_dir ${PROJECT_SOURCE_DIR}/src/${name})
  set(header_root ${PROJECT_BINARY_DIR}/headers/${name})
  file(MAKE_DIRECTORY ${header_root})
  file(CREATE_LINK ${source_dir} ${header_root}/${name} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${source_dir}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM folder_USES PREPEND hutch_)
  if(sources)
    add_library(hutch_${name} STATIC ${sources})
    set(scope PUBLIC)
  else()
    add_library(hutch_${name} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(hutch_${name} ${scope} ${PROJECT_SOURCE_DIR}/include ${header_root})
  target_link_libraries(hutch_${name} ${scope} tl::expected ${folder_USES} ${folder_LIBRARIES})
  if(sources)
    hutch_use_precompiled(hutch_${name} ${name})
  endif()
endfunction()

# hutch_program(NAME FOLDER [STATIC | PREFER_STATIC])
#
# Makes src/FOLDER/main.cpp into a program. One that runs inside a sandbox is STATIC, because the
# host's libraries may not be there. Dynamic linking costs more than all of a sandbox's namespaces,
# so the other programs that a start runs are static too, where the system has the libraries for it.
function(hutch_program name folder)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/src/${folder}/main.cpp)
  target_link_libraries(${name} PRIVATE hutch_${folder})
  hutch_use_precompiled(${name} ${folder})
  if(HUTCH_SANITIZE)
    return()
  endif()
  if("STATIC" IN_LIST ARGN OR ("PREFER_STATIC" IN_LIST ARGN AND HUTCH_HAS_STATIC_LIBRARIES))
    target_link_options(${name} PRIVATE -static-pie)
  endif()
endfunction()
