find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_UNITY_BUILD OFF)
# From Python 3.12 on, one wheel serves every later version.
nanobind_add_module(_native STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS native/module.cpp)
target_link_libraries(_native PRIVATE hutch_api hutch_host)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _native LIBRARY DESTINATION hutch COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS ${HUTCH_PROGRAMS} RUNTIME DESTINATION hutch/bin COMPONENT python EXCLUDE_FROM_ALL)

# The package as it will be installed, for the tests to import.
set(package ${PROJECT_BINARY_DIR}/site/hutch)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/hutch hutch/*.py hutch/integrations)
foreach(part IN LISTS parts)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hutch/${part} ${package}/${part} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
set(metadata ${package}-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: hutch\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[inspect_ai]\nhutch = hutch.integrations.inspect_ai\n")
