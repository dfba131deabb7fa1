stc_add_tests(io config_test.c file_test.c safetensors_test.c schedule_csv_test.c scratch.c)
