stc_add_tests(cpu_kernels
    attention_example.c rig.c
    attention_masks_test.c
    activation_test.c attention_test.c bf16_matmul_test.c convert_test.c cross_entropy_test.c
    elementwise_test.c isa_test.c norm_test.c optimizer_test.c matmul_test.c rope_test.c
    formula_test.c reduction_test.c sliced_matmul_test.c)

# scripts/check-instruction-sets builds this file itself. The target tells linters its flags.
add_library(emulated_kernel_tests OBJECT EXCLUDE_FROM_ALL emulated/main.c)
target_include_directories(emulated_kernel_tests PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
