add_executable(dying_rank dying_rank.c mishap.c)
target_include_directories(dying_rank PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(dying_rank PRIVATE stagecoach_static)

stc_add_tests(layer_collectives
    failure_test.c meshed_net.c mishap.c padding_test.c result_test.c trace_test.c
    ../../collectives/local/job.c ../../io/scratch.c ../../io/trace/recorded.c)
target_link_libraries(test_layer_collectives PRIVATE test_support)
target_compile_definitions(test_layer_collectives PRIVATE DYING_RANK="$<TARGET_FILE:dying_rank>")
add_dependencies(test_layer_collectives dying_rank)
