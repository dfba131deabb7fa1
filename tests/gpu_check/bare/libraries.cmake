# Stands in for every library but NVIDIA's, under the names that the build knows them by. It does so
# also where they are installed, so that a rehearsal builds what a bare machine builds.
set(STC_HWLOC OFF)
set(STC_BARE ${CMAKE_CURRENT_LIST_DIR})

file(GLOB sources ${STC_BARE}/jansson/*.c)
add_library(bare STATIC ${sources})
set_target_properties(bare PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(bare PUBLIC ${STC_BARE} ${PROJECT_BINARY_DIR}/absent)
foreach(library JANSSON PCRE2 UTF8PROC)
    add_library(PkgConfig::${library} ALIAS bare)
endforeach()

foreach(header curl/curl.h hwloc.h mpi.h pcre2.h)
    file(CONFIGURE OUTPUT absent/${header} CONTENT "#error a bare machine has no ${header}\n")
endforeach()
