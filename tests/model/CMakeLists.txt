stc_add_tests(model broadcast_test.c buffer_test.c callbacks_test.c lora_test.c mesh_calls_test.c
  partition_test.c router_test.c ../io/scratch.c)
target_link_libraries(test_model PRIVATE test_support)
