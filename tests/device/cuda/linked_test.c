// What NVIDIA's own code can show with no GPU.
#include "support/expect.h"

#include "device/cuda/blas.h"
#include "device/cuda/cudnn/cudnn.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Test(cuda_linked, the_real_runtime_says_why_there_is_no_gpu) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    int count = 1;
    stc_status status = stc_gpu_count(&count);
    const char *message = stc_status_message(status);
    cr_assert(stc_status_code(status) == STC_INVALID && count == 0);
    cr_assert(strstr(message, "NVIDIA driver") || strstr(message, "CUDA_VISIBLE_DEVICES"), "%s",
              message);
    stc_status_free(status);
}

Test(cuda_linked, the_real_cublaslt_has_every_function_that_we_call) {
    stc_blas *blas = NULL;
    stc_status status = stc_blas_open(&blas);
    const char *message = stc_status_message(status);
    cr_assert(!status || strstr(message, "cublasLtCreate failed: CUBLAS_STATUS"), "%s", message);
    stc_status_free(status);
    stc_blas_close(blas, true);
}

Test(cuda_linked, cudnns_frontend_accepts_our_graphs) {
    if (!HAS_CUDNN)
        cr_skip_test("this build has no cuDNN");
    const stc_cudnn_module *module = NULL;
    EXPECT_OK(stc_cudnn_load(&module));
    stc_cudnn_shape shapes[] = {
        {16, 1024, 1024, 12, 12, 64, 2304, 2304, 768, 0.125F, .bf16 = true,
         .causal = true},                                                                // GPT-2
        {2, 512, 512, 32, 8, 128, 4096, 1024, 4096, 0.1F, .bf16 = true, .causal = true}, // Llama
        {3, 20, 37, 4, 4, 8, 32, 32, 32, 1, .bf16 = false},
        // One key head of Llama, and BERT.
        {1, 8192, 8192, 4, 1, 128, 4096, 1024, 4096, 0.1F, .bf16 = true, .causal = true},
        {8, 100, 100, 12, 12, 64, 768, 768, 768, 0.125F, .has_lengths = true},
        // Windows on one side and on both.
        {1, 8192, 8192, 4, 1, 128, 4096, 1024, 4096, 0.1F, .window = 4096, .causal = true},
        {4, 512, 512, 12, 12, 64, 2304, 2304, 768, 0.125F, .window = 65},
    };
    stc_cudnn_problem problem;
    for (int i = 0; i < 4 * STC_COUNT(shapes); i++) {
        shapes[i / 4].gradient = i % 2;
        shapes[i / 4].dkey_stride = shapes[i / 4].query_stride;
        cr_assert(module->check(&shapes[i / 4], i / 2 % 2 ? 90 : 80, &problem), "%s", problem.text);
    }
    shapes[2].head_size = 4;
    cr_assert(!module->check(&shapes[2], 90, &problem) && strstr(problem.text, "multiple of 8"));
}

Test(cuda_linked, cudnns_frontend_accepts_documents_where_we_expect_it_to) {
    if (!HAS_CUDNN)
        cr_skip_test("this build has no cuDNN");
    const stc_cudnn_module *module = NULL;
    stc_cudnn_problem problem;
    EXPECT_OK(stc_cudnn_load(&module));
    stc_cudnn_shape shape = {24,
                             1024,
                             1024,
                             8,
                             2,
                             128,
                             6144,
                             6144,
                             4096,
                             0.1F,
                             .dkey_stride = 6144,
                             .bf16 = true,
                             .has_lengths = true,
                             .ragged = true};
    for (unsigned i = 0; i < 8; i++) {
        shape.causal = i & 1U;
        shape.window = i & 2U ? 512 : 0;
        cr_assert(module->check(&shape, i & 4U ? 100 : 90, &problem), "%u: %s", i, problem.text);
    }
}

// cuDNN compiles its attention with NVRTC, which needs no GPU for that.
Test(cuda_linked, nvrtc_compiles_once_the_module_has_loaded_it) {
    if (!HAS_CUDNN)
        cr_skip_test("this build has no cuDNN");
    const stc_cudnn_module *module = NULL;
    stc_cudnn_problem problem;
    EXPECT_OK(stc_cudnn_load(&module));
    stc_cudnn_shape shape = {1, 8, 8, 1, 1, 8, 8, 8, 8, .scale = 1};
    cr_assert(module->check(&shape, 90, &problem), "%s", problem.text);

    void *nvrtc = dlopen(NVRTC_NAME, RTLD_NOW | RTLD_NOLOAD);
    cr_assert_not_null(nvrtc);
    int (*get_version)(int *, int *), major = 0, minor = 0;
    *(void **)&get_version = dlsym(nvrtc, "nvrtcVersion");
    cr_assert_eq(get_version(&major, &minor), 0);
    char builtins[64]; // once it is loaded, it does not matter whether the loader's path has it
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    cr_assert_not_null(dlopen(builtins, RTLD_NOW | RTLD_NOLOAD));

    int (*create)(void **, const char *, const char *, int, const void *, const void *);
    int (*compile)(void *, int, const void *), (*destroy)(void **);
    *(void **)&create = dlsym(nvrtc, "nvrtcCreateProgram");
    *(void **)&compile = dlsym(nvrtc, "nvrtcCompileProgram");
    *(void **)&destroy = dlsym(nvrtc, "nvrtcDestroyProgram");
    void *program = NULL;
    cr_assert_eq(create(&program, "__global__ void f() {}", "f.cu", 0, NULL, NULL), 0);
    cr_expect_eq(compile(program, 0, NULL), 0);
    destroy(&program);
}
