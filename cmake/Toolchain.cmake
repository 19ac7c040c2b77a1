set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -D_FORTIFY_SOURCE=2")
# Most of the time goes on headers, so a folder's files are compiled together.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each folder as one file")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The joined files are in the build directory. With a base directory, ccache knows them by relative
# paths, so builds that lie side by side share their objects.
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    -fstack-protector-strong -fstack-clash-protection -fno-semantic-interposition
                    -ffunction-sections -fdata-sections)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:--gc-sections LINKER:-z,relro,-z,now)

if(HUTCH_SANITIZE)
  add_compile_options(-fsanitize=${HUTCH_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${HUTCH_SANITIZE})
endif()
