add_executable(bench_executor executor.c)
target_compile_options(bench_executor PRIVATE ${STC_STRICT_WARNINGS})
target_link_libraries(bench_executor PRIVATE stagecoach_static)

# A build with tests compiles it, so that it keeps up with the library.
if(NOT STC_BUILD_TESTS)
    set_target_properties(bench_executor PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
