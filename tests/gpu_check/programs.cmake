# What scripts/gpu-check runs, as the target gpu_check.

# The library's files that need PCRE2 or libcurl give way to ones that refuse.
get_target_property(sources stagecoach_objects SOURCES)
list(FILTER sources EXCLUDE REGEX "src/io/(tokenizer/pattern|hub/curl|hub/http)\\.c$")
set_target_properties(stagecoach_objects PROPERTIES SOURCES "${sources}")
target_sources(stagecoach_objects PRIVATE ${STC_BARE}/no_curl.c ${STC_BARE}/no_pcre2.c)

add_executable(check_backend ${STC_BARE}/criterion/main.c
    tests/device/cuda/backend_test.c tests/device/cuda/launcher.c tests/support/expect.c)
target_include_directories(check_backend PRIVATE src tests)
target_link_libraries(check_backend PRIVATE stagecoach_static stagecoach_cuda_headers)

add_subdirectory(tests/device/cuda/kernels)
add_subdirectory(tests/collectives/ranks)

set(programs stagecoach check_backend check_kernels check_ranks)
add_custom_target(gpu_check DEPENDS ${programs})

# The stand-ins are objects, so they take the place of what the static libraries define.
if(STC_GPU_CHECK STREQUAL "REHEARSAL")
    # Their folders also declare Criterion's programs, which are never built here.
    function(stc_add_tests_of library name)
        add_executable(test_${name} EXCLUDE_FROM_ALL ${ARGN})
    endfunction()
    function(stc_add_gpu_tests)
        stc_add_tests_of("" ${ARGN})
    endfunction()

    add_subdirectory(tests/device/cuda/standin)
    add_subdirectory(tests/device/cuda/shim)
    add_subdirectory(tests/collectives/nccl)
    foreach(program IN LISTS programs)
        target_link_libraries(${program} PRIVATE stagecoach_standin)
    endforeach()
endif()
