stc_add_tests(hub
    failure_test.c hub_test.c lockless_test.c network_guard.c secure_test.c server.c token_test.c
    ../scratch.c)

# libcurl is loaded later, and must find the functions of network_guard.c.
set_target_properties(test_hub PROPERTIES ENABLE_EXPORTS ON)
