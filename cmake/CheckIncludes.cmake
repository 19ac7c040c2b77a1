# cmake -DSOURCES=DIR -DFOLDER=NAME -DUSES=NAME,... -P CheckIncludes.cmake
#
# Fails if a file in the folder includes from one that it does not name in USES. The compiler cannot
# check this, because a header brings in the headers of the folders beneath it.
cmake_minimum_required(VERSION 3.22)
string(REPLACE "," ";" allowed "${USES},${FOLDER},hutch,embedded")
file(GLOB files ${SOURCES}/${FOLDER}/*.cpp ${SOURCES}/${FOLDER}/*.hpp)
foreach(file IN LISTS files)
  file(STRINGS ${file} lines REGEX "^[ \t]*#[ \t]*include[ \t]*[\"<]")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" header "${line}")
    cmake_path(GET header PARENT_PATH folder)
    if((line MATCHES "\"" OR EXISTS ${SOURCES}/${header}) AND NOT folder IN_LIST allowed)
      message(SEND_ERROR "${file} includes ${header}, but ${FOLDER} does not use that folder. "
                         "src/CMakeLists.txt says what each folder may use.")
    endif()
  endforeach()
endforeach()
