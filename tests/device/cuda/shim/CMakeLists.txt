# Compiles .cu files for the shim, and adds them to a target: stc_shim_sources(TARGET FILE...).
# The few blocks make small tensors take the loops that only huge ones take on a GPU.
# More optimization would cost more time in compiling than it saves in any test.
function(stc_shim_sources target)
    set(options -std=c++17 -O1 -g1 -include device/cuda/shim/device.h -DSTC_CUDA_MOST_BLOCKS=7
        -fsanitize=alignment -fsanitize-recover=alignment -fno-sanitize=thread
        -fno-strict-aliasing -fno-extern-tls-init -fno-exceptions -Wno-unknown-pragmas)
    target_sources(${target} PRIVATE ${ARGN})
    set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target}
        PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
    target_include_directories(${target} PRIVATE
        ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
    target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endfunction()

# The thread sanitizer cannot follow a switch of stacks, so it sees only the launch's lock.
add_library(cuda_shim STATIC fiber.cpp grid.cpp instructions.cpp launch.cpp)
set_source_files_properties(fiber.cpp grid.cpp instructions.cpp
    PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=thread,undefined;-fcf-protection=none")
set_target_properties(cuda_shim PROPERTIES CXX_STANDARD 17)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/device/cuda/kernels/*.cu)
stc_shim_sources(cuda_shim ${kernels})

stc_add_tests_of(cuda_shim cuda_shim shim_test.c)
stc_shim_sources(test_cuda_shim mistakes.cu)
