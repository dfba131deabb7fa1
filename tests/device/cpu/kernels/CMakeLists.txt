stc_add_tests(cpu_kernels
    rig.c
    activation_test.c attention_test.c cross_entropy_test.c elementwise_test.c isa_test.c
    norm_test.c optimizer_test.c product_test.c)
