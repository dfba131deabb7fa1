pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

set(sanitizers ${CMAKE_CURRENT_SOURCE_DIR}/sanitizers)
set(launcher "")
if(STC_SANITIZE)
    set(launcher ${sanitizers}/fail-on-report)
endif()

add_library(criterion_start OBJECT support/criterion_start.c)

# Give all tests of one program the same `.timeout`, or none. Criterion's runner leaks, and loses a
# deadline, when a test with a shorter one starts while another is running.
function(stc_add_tests_of library name)
    add_executable(test_${name} ${ARGN} $<TARGET_OBJECTS:criterion_start>)
    target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(test_${name} PRIVATE ${library} PkgConfig::CRITERION)
    if(STC_SANITIZE MATCHES thread)
        target_sources(test_${name} PRIVATE ${sanitizers}/criterion_arena.c)
    endif()

    # scripts/test reads the TAP files, to count the tests and to list those that skipped.
    add_test(NAME ${name} COMMAND
        ${launcher} $<TARGET_FILE:test_${name}> --tap=${PROJECT_BINARY_DIR}/tests/${name}.tap)
endfunction()

# One test program for a folder of tests: stc_add_tests(NAME FILE...).
function(stc_add_tests)
    stc_add_tests_of(stagecoach_static ${ARGN})
endfunction()

# The same, with stand-ins for GPUs. It needs STC_CUDA_FOUND.
function(stc_add_gpu_tests)
    stc_add_tests_of(stagecoach_standin ${ARGN})
endfunction()

# A script that is given an installed copy of this build: stc_add_installed_test(NAME SCRIPT ...).
function(stc_add_installed_test name)
    add_test(NAME ${name}
        COMMAND ${PROJECT_SOURCE_DIR}/tests/install/with-prefix ${PROJECT_BINARY_DIR} ${ARGN})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT
        "CC=${CMAKE_C_COMPILER};CMAKE=${CMAKE_COMMAND};CMAKE_GENERATOR=${CMAKE_GENERATOR};VERSION=${PROJECT_VERSION}")
endfunction()

if(STC_CUDA_FOUND)
    enable_language(CXX)
    add_subdirectory(device/cuda/standin) # first, since others add to it
endif()

file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(REMOVE_ITEM folders CMakeLists.txt install/consumer/CMakeLists.txt
    install/parent/CMakeLists.txt device/cuda/standin/CMakeLists.txt)
if(NOT STC_CUDA_FOUND)
    list(FILTER folders EXCLUDE REGEX "^device/cuda/")
endif()
if(STC_SANITIZE)
    list(FILTER folders EXCLUDE REGEX "^(docs|gpu_check|install|layers)/") # they check what users build
endif()
if(STC_SANITIZE STREQUAL thread)
    list(FILTER folders EXCLUDE REGEX "^(device/cuda/kernels|fuzz|graph)/") # no race to find
endif()
foreach(folder IN LISTS folders)
    cmake_path(GET folder PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
