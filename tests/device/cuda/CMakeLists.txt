# The bindings once more, under other names, with limits at which small tensors are cut into slabs.
add_library(small_slabs OBJECT
    ${PROJECT_SOURCE_DIR}/src/device/cuda/product.c
    ${PROJECT_SOURCE_DIR}/src/device/cuda/cudnn/attention.c)
target_link_libraries(small_slabs PRIVATE standins)
target_compile_definitions(small_slabs PRIVATE
    MOST_SLAB_BYTES=40000 stc_cuda_product_bindings=products_in_slabs
    MOST_WORKSPACE_BYTES=2200000 stc_cuda_cudnn_bindings=attention_in_slabs)

stc_add_gpu_tests(cuda
    backend_test.c cudnn_test.c failure_test.c launcher.c product_test.c standin_test.c)
target_link_libraries(test_cuda PRIVATE small_slabs test_support)

if(STC_CUDA_LINKED)
    stc_add_tests(cuda_linked linked_test.c)
    target_link_libraries(test_cuda_linked PRIVATE test_support)
    target_compile_definitions(test_cuda_linked PRIVATE
        HAS_CUDNN=$<TARGET_EXISTS:stagecoach_cudnn>)
endif()
