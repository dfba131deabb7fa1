# libstagecoach, compiled once and linked twice. Each folder of src/ adds its files to
# stagecoach_objects.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
if(STC_HWLOC)
    pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.0)
endif()
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.34)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc>=2.5)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib>=1.2.9)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd>=1.4)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED) # libcsv has no pkg-config file
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8)
pkg_check_modules(STC_CURL REQUIRED libcurl>=7.68)
if(STC_MPI)
    find_package(MPI 3.0 COMPONENTS C)
endif()

# A part of the library: stc_add_objects(NAME [EXCLUDE_FROM_ALL]).
function(stc_add_objects name)
    add_library(${name} OBJECT ${ARGN})
    set_target_properties(${name} PROPERTIES
        POSITION_INDEPENDENT_CODE ON
        C_VISIBILITY_PRESET hidden)
    target_include_directories(${name} PUBLIC include PRIVATE src)
    target_compile_definitions(${name} PRIVATE STC_VERSION="${PROJECT_VERSION}")

    # Without the last flag, position-independent code may not inline a public function.
    target_compile_options(${name} PRIVATE ${STC_STRICT_WARNINGS} -fno-semantic-interposition)
endfunction()

# Hidden visibility does not cover what the C++ and CUDA libraries define.
function(stc_limit_exports target)
    set(script ${PROJECT_SOURCE_DIR}/cmake/exports.map)
    target_link_options(${target} PRIVATE LINKER:--version-script=${script})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

stc_add_objects(stagecoach_objects)
target_link_libraries(stagecoach_objects PUBLIC
    PkgConfig::JANSSON PkgConfig::PCRE2 PkgConfig::UTF8PROC PkgConfig::ZLIB PkgConfig::ZSTD
    ${CSV_LIBRARY} Threads::Threads m ${CMAKE_DL_LIBS})
target_include_directories(stagecoach_objects SYSTEM PRIVATE ${CSV_INCLUDE_DIR})
target_include_directories(stagecoach_objects SYSTEM PUBLIC ${XXHASH_INCLUDE_DIRS}) # inlined
if(STC_HWLOC)
    target_link_libraries(stagecoach_objects PUBLIC PkgConfig::HWLOC)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/cuda.cmake)

add_library(stagecoach_static STATIC ${STC_GPU_OBJECTS})
add_library(stagecoach::static ALIAS stagecoach_static)
target_link_libraries(stagecoach_static PUBLIC
    $<BUILD_INTERFACE:stagecoach_objects> "$<BUILD_INTERFACE:${STC_CUDA_LIBRARIES}>")
set_target_properties(stagecoach_static PROPERTIES OUTPUT_NAME stagecoach EXPORT_NAME static)

# A new minor version may change any struct, so programs are compiled again for it.
set(STC_SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_library(stagecoach_shared SHARED ${STC_GPU_OBJECTS})
add_library(stagecoach::stagecoach ALIAS stagecoach_shared)
target_link_libraries(stagecoach_shared PRIVATE stagecoach_objects ${STC_CUDA_LIBRARIES})
target_include_directories(stagecoach_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(stagecoach_shared PROPERTIES
    OUTPUT_NAME stagecoach
    EXPORT_NAME stagecoach
    VERSION ${PROJECT_VERSION}
    SOVERSION ${STC_SOVERSION})
stc_limit_exports(stagecoach_shared)
