cmake_minimum_required(VERSION 3.21)
project(stagecoach VERSION 0.2.0 DESCRIPTION "A pipeline-parallel training runtime" LANGUAGES C)

option(STC_BUILD_TESTS "Build the tests, which need Criterion" OFF)
option(STC_BUILD_BENCH "Build the benchmark of the matrix product, which needs OpenBLAS" OFF)
option(STC_INSTALL "Add the rules for installing" ${PROJECT_IS_TOP_LEVEL})
option(STC_MPI "Build the MPI module, if MPI is found" ON)
option(STC_HWLOC "Bind threads to cores, which needs hwloc" ON)
set(STC_CUDA ON CACHE STRING "Build for GPUs: ON if nvcc 12 or 13 is found, REQUIRED or OFF")
option(STC_WERROR "Treat warnings as errors" OFF)
set(STC_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, as address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/compiler.cmake)
include(cmake/library.cmake)

# A folder includes only those before it. scripts/check-layers reads the order from here.
set(STC_LAYERS base graph ops device collectives model program checkpoint fsdp optim pipe planner io train tasks models run cli)
foreach(layer IN LISTS STC_LAYERS)
    add_subdirectory(src/${layer})
endforeach()

if(STC_INSTALL)
    include(cmake/install.cmake)
endif()
if(STC_INSTALL AND PROJECT_IS_TOP_LEVEL)
    include(cmake/package.cmake)
endif()

add_subdirectory(bench/executor)
if(STC_BUILD_BENCH)
    add_subdirectory(bench/matmul)
endif()

if(STC_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
