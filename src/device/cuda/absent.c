// What a build without CUDA has in place of the back end.
#include "device/cuda/cuda.h"

static stc_status refuse(void) {
    return stc_fail(STC_INVALID, "this build has no CUDA; put nvcc 12 or 13 on the PATH, and build "
                                 "again in a new folder");
}

stc_status stc_gpu_count(int *out_count) {
    *out_count = 0;
    return refuse();
}

stc_status stc_gpu_describe(int gpu, stc_gpu *out_gpu) {
    (void)gpu;
    *out_gpu = (stc_gpu){0};
    return refuse();
}

stc_status stc_cuda_backend(const stc_backend **out_backend) {
    *out_backend = NULL;
    return refuse();
}
