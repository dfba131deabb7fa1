cmake_minimum_required(VERSION 3.21)
project(stagecoach VERSION 0.1.0 DESCRIPTION "A pipeline-parallel training runtime" LANGUAGES C)

option(STC_BUILD_TESTS "Build the tests, which need Criterion" OFF)
option(STC_BUILD_BENCH "Build the benchmark of the matrix product, which needs OpenBLAS" OFF)
option(STC_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.0)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)

# The compiler may not fuse a multiply and an add on its own: where it chose to would decide bits.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno $<$<BOOL:${STC_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
set(STC_STRICT_WARNINGS -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)

# Each folder of src/ adds its files to this one target.
add_library(stagecoach_objects OBJECT)
set_target_properties(stagecoach_objects PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(stagecoach_objects PUBLIC include PRIVATE src)
target_compile_options(stagecoach_objects PRIVATE ${STC_STRICT_WARNINGS})
target_compile_definitions(stagecoach_objects PRIVATE STC_VERSION="${PROJECT_VERSION}")
target_link_libraries(stagecoach_objects PUBLIC PkgConfig::HWLOC PkgConfig::JANSSON Threads::Threads m)

add_library(stagecoach_static STATIC)
target_link_libraries(stagecoach_static PUBLIC stagecoach_objects)

foreach(folder base graph ops device collectives checkpoint optim pipe io train models cli)
    if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt)
        add_subdirectory(src/${folder})
    endif()
endforeach()

if(STC_BUILD_BENCH AND EXISTS ${PROJECT_SOURCE_DIR}/bench/product/CMakeLists.txt)
    add_subdirectory(bench/product)
endif()

if(STC_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
