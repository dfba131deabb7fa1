stc_add_tests(train_state
    directory_test.c disk_test.c format_test.c frozen_test.c mesh_model_test.c mesh_saving_test.c
    model_test.c placed_net.c resume_test.c rules_test.c saving.c slices_test.c world_test.c
    ${PROJECT_SOURCE_DIR}/tests/optim/rules.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)
target_link_libraries(test_train_state PRIVATE test_support)
target_link_options(test_train_state PRIVATE LINKER:--wrap=remove,--wrap=pread,--wrap=link)
