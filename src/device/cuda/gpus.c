// Which GPUs there are, or why there are none.
#include "device/cuda/context.h"

#include "base/integer.h"

#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_CAPABILITY = 80 };

static stc_status explain(cudaError_t error) {
    cudaGetLastError();
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0 ||
        error == cudaErrorStubLibrary)
        return stc_fail(STC_INVALID, "no NVIDIA driver is loaded; install one, or start the "
                                     "container with its GPUs");
    STC_REQUIRE(error != cudaErrorInsufficientDriver,
                "the NVIDIA driver is for CUDA %d.%d, but this build needs CUDA %d; update the "
                "driver, or build with an older nvcc",
                driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    STC_REQUIRE(!visible || (error != cudaErrorNoDevice && error != cudaErrorInvalidDevice),
                "CUDA_VISIBLE_DEVICES is \"%s\", which leaves no GPU; change or unset it", visible);
    STC_REQUIRE(error != cudaErrorNoDevice, "the NVIDIA driver finds no GPU; see nvidia-smi");
    return stc_fail(STC_INVALID, "cudaGetDeviceCount failed: %s (%s); see nvidia-smi",
                    cudaGetErrorString(error), cudaGetErrorName(error));
}

static stc_status count_all(int *out_count) {
    cudaError_t error = cudaGetDeviceCount(out_count);
    if (error == cudaSuccess && *out_count > 0)
        return STC_OK;
    *out_count = 0;
    return explain(error == cudaSuccess ? cudaErrorNoDevice : error);
}

stc_status stc_gpu_describe(int gpu, stc_gpu *out_gpu) {
    *out_gpu = (stc_gpu){0};
    int count = 0;
    STC_TRY(count_all(&count));
    STC_REQUIRE(gpu >= 0 && gpu < count, "there is no GPU %d; this process sees %d, from GPU 0",
                gpu, count);
    struct cudaDeviceProp properties;
    STC_TRY(STC_CUDA_CALL(cudaGetDeviceProperties, &properties, gpu));
    snprintf(out_gpu->name, sizeof out_gpu->name, "%.127s", properties.name);
    out_gpu->capability = 10 * properties.major + properties.minor;
    out_gpu->memory_bytes = (int64_t)properties.totalGlobalMem;
    return STC_CUDA_CALL(cudaDeviceGetPCIBusId, out_gpu->bus_id, (int)sizeof out_gpu->bus_id, gpu);
}

stc_status stc_cuda_check_gpu(int gpu) {
    stc_gpu found;
    STC_TRY(stc_gpu_describe(gpu, &found));
    STC_REQUIRE(found.capability >= OLDEST_CAPABILITY,
                "GPU %d, %s, is sm_%d, but the kernels need sm_%d or newer; choose others with "
                "CUDA_VISIBLE_DEVICES",
                gpu, found.name, found.capability, OLDEST_CAPABILITY);
    return STC_OK;
}

// One usable GPU is enough. An old one beside it is refused when a rank opens it.
stc_status stc_gpu_count(int *out_count) {
    STC_TRY(count_all(out_count));
    stc_status first = STC_OK;
    for (int gpu = 0; gpu < *out_count; gpu++) {
        stc_status status = stc_cuda_check_gpu(gpu);
        if (!status) {
            stc_status_free(first);
            return STC_OK;
        }
        stc_keep_first(&first, status);
    }
    *out_count = 0;
    return first;
}

stc_status stc_cuda_free_bytes(int gpu, int64_t *out_bytes) {
    size_t unused = 0;
    size_t total = 0;
    STC_TRY(stc_cuda_check_gpu(gpu));
    STC_TRY(STC_CUDA_CALL(cudaSetDevice, gpu));
    STC_TRY(STC_CUDA_CALL(cudaMemGetInfo, &unused, &total));
    *out_bytes = stc_max(0, (int64_t)unused - stc_kernel_bytes((int64_t)total));
    return STC_OK;
}
