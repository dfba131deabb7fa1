stc_add_tests(io
    file_test.c schedule_csv_test.c scratch.c json/config_test.c json/scan_test.c
    safetensors/safetensors_test.c text/utf8_test.c)
target_link_options(test_io PRIVATE LINKER:--wrap=stat)

stc_add_tests(limits limits_test.c scratch.c)
# It counts what the library allocates and reads.
target_link_options(test_limits PRIVATE LINKER:--wrap=calloc,--wrap=pread)
