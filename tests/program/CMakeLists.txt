stc_add_tests(program
    allocation_test.c assembler_test.c host_memory_test.c verify_collectives_test.c verify_test.c)
target_link_libraries(test_program PRIVATE test_support)
# host_memory_test.c counts the bytes that the library holds.
target_link_options(test_program PRIVATE LINKER:--wrap=stc_allocate,--wrap=stc_free)
