stc_add_tests(saved
    disk_test.c format_test.c model_test.c resume_test.c saving.c shelf_test.c world_test.c
    ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)
target_link_libraries(test_saved PRIVATE test_support)
target_link_options(test_saved PRIVATE LINKER:--wrap=remove,--wrap=pread)
