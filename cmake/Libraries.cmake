include(CheckCXXSourceCompiles)

if(HUTCH_SELF_CONTAINED)
  set(OPENSSL_USE_STATIC_LIBS ON)
endif()
find_package(tl-expected REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)

# Ubuntu 22.04 does not package toml++, which is only headers.
find_path(HUTCH_TOML_HEADERS toml++/toml.h)
if(HUTCH_TOML_HEADERS)
  include_directories(SYSTEM ${HUTCH_TOML_HEADERS})
else()
  message(NOTICE "toml++ is not installed, so the build fetches version 3.4.0.")
  include(FetchContent)
  if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
  endif()
  # SOURCE_SUBDIR names a folder with no CMakeLists.txt, so none of the download is run.
  FetchContent_Declare(tomlplusplus SOURCE_SUBDIR include
    URL https://github.com/marzer/tomlplusplus/archive/refs/tags/v3.4.0.tar.gz
    URL_HASH SHA256=8517f65938a4faae9ccf8ebb36631a38c1cadfb5efa85d9a72e15b9e97d25155)
  FetchContent_MakeAvailable(tomlplusplus)
  include_directories(SYSTEM ${tomlplusplus_SOURCE_DIR}/include)
endif()

# hutch_check_static(RESULT SOURCE [library...])
#
# Sets RESULT to whether SOURCE links into a static program. A failure is not cached, so the next
# configuration notices a library that has been installed since.
function(hutch_check_static result source)
  # As in the real link, --gc-sections drops the formats of libarchive that need further libraries.
  set(CMAKE_REQUIRED_LINK_OPTIONS -static-pie LINKER:--gc-sections)
  set(CMAKE_REQUIRED_LIBRARIES ${ARGN})
  check_cxx_source_compiles("${source}" ${result})
  if(NOT ${result})
    unset(${result} CACHE)
  endif()
endfunction()

# The sanitizers cannot link statically, so their builds use the release build's helper programs.
if(NOT HUTCH_SANITIZE)
  hutch_check_static(HUTCH_HAS_STATIC_RUNTIME "int main() { throw 0; }")
  if(NOT HUTCH_HAS_STATIC_RUNTIME)
    message(FATAL_ERROR
            "hutch-init must be a static program, and this compiler cannot link one. "
            "Install the static C and C++ libraries:\n"
            "  Fedora, RHEL:   dnf install glibc-static libstdc++-static\n"
            "  Debian, Ubuntu: apt install libc6-dev g++\n")
  endif()

  set(decompressors z zstd lzma)
  hutch_check_static(HUTCH_HAS_STATIC_ARCHIVE [[
    #include <archive.h>
    #include <sha2.h>
    int main() {
      SHA2_CTX digest;
      SHA256Init(&digest);
      struct archive* reader = archive_read_new();
      return archive_read_support_format_tar(reader) + archive_read_support_filter_gzip(reader) +
             archive_read_support_filter_zstd(reader) + archive_read_support_filter_xz(reader) +
             archive_write_set_format_pax_restricted(archive_write_new());
    }]] archive md ${decompressors})
  if(HUTCH_HAS_STATIC_ARCHIVE)
    # A shared libarchive brings these along, but a static one does not.
    set(HUTCH_DECOMPRESSORS ${decompressors})
  else()
    message(NOTICE "libarchive, libmd, zlib, libzstd or liblzma cannot be linked statically here, so "
                   "hutch and hutch-keeper will load shared libraries and start more slowly.")
  endif()
endif()
