# Makes the Python extension, the proxy and the server need only glibc and libgcc_s, which every
# manylinux system has. The other programs are static already. No compiler option changes, so ccache
# can supply the objects of a release build.
if(NOT HUTCH_PYTHON OR NOT HUTCH_HAS_STATIC_ARCHIVE)
  message(FATAL_ERROR "HUTCH_SELF_CONTAINED needs HUTCH_PYTHON, and static libraries. Debian and Ubuntu have "
                      "them in libarchive-dev, libmd-dev, zlib1g-dev, libzstd-dev and liblzma-dev.")
endif()

# The folders link to these by name, and a target of that name takes the shared library's place.
foreach(library archive md seccomp ${HUTCH_DECOMPRESSORS})
  find_library(HUTCH_STATIC_${library} lib${library}.a REQUIRED)
  add_library(${library} STATIC IMPORTED GLOBAL)
  set_target_properties(${library} PROPERTIES IMPORTED_LOCATION ${HUTCH_STATIC_${library}})
endforeach()

# libgcc stays shared, because its static form needs a function from glibc 2.35.
foreach(target _native hutch-proxy hutch-serve)
  target_link_options(${target} PRIVATE -static-libstdc++)
endforeach()

add_library(bundled_openssl OBJECT python/native/bundled_openssl.cpp)
target_link_libraries(bundled_openssl PRIVATE OpenSSL::SSL)
target_link_libraries(hutch-proxy PRIVATE bundled_openssl)
target_link_libraries(hutch-serve PRIVATE bundled_openssl)

# The licences of what is linked in travel with it.
foreach(package libarchive-dev libboost-dev libboost1.81-dev libc6-dev libcli11-dev libexpected-dev
                liblzma-dev libmd-dev libseccomp-dev libssl-dev libstdc++6 libtomlplusplus-dev
                libzstd-dev nlohmann-json3-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION hutch/licenses RENAME ${package}
          COMPONENT python EXCLUDE_FROM_ALL OPTIONAL)
endforeach()
