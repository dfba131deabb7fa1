// The checks that the driver makes of a launch.
#include "device/cuda/shim/grid.h"

#include <map>
#include <mutex>
#include <string>

namespace shim {
namespace {

struct Kernel {
    size_t shared_bytes = 48 * 1024;
    std::string name;
};

std::mutex mutex;

// It is never destroyed, since a launch may outlive main.
Kernel &record_of(void *kernel) {
    static auto *kernels = new std::map<void *, Kernel>;
    return (*kernels)[kernel];
}

// A kernel goes by its parameters, and so a functor's kernel by the functor.
std::string name_in(const std::string &signature) {
    size_t first = signature.find("Parameters = ");
    return first == std::string::npos
               ? signature
               : signature.substr(first + sizeof "Parameters =",
                                  signature.find(';', first) - first - sizeof "Parameters =");
}

const char *refusal_of(const cudaLaunchConfig_t &config, const Kernel &kernel, int bound) {
    dim3 grid = config.gridDim, block = config.blockDim;
    uint64_t threads = uint64_t(block.x) * block.y * block.z;
    if (!grid.x || !grid.y || !grid.z || !threads)
        return "the grid is empty";
    if (grid.x > INT32_MAX || grid.y > UINT16_MAX || grid.z > UINT16_MAX)
        return "the grid has too many blocks";
    if (threads > uint64_t(std::min(bound, MOST_THREADS)) || block.z > 64)
        return "a block has more threads than the launch bounds allow";
    if (config.dynamicSmemBytes > MOST_SHARED_BYTES)
        return "a block has more shared memory than some GPUs can give";
    if (config.dynamicSmemBytes > kernel.shared_bytes)
        return "a block has more shared memory than the kernel's attribute allows";
    return nullptr;
}

} // namespace

void allow_shared_bytes(void *kernel, int bytes) {
    std::lock_guard<std::mutex> lock(mutex);
    record_of(kernel).shared_bytes = size_t(bytes);
}

cudaError_t submit(Launch *launch, const cudaLaunchConfig_t &config, void *kernel, int bound,
                   const char *signature) {
    {
        std::lock_guard<std::mutex> lock(mutex);
        Kernel &record = record_of(kernel);
        if (record.name.empty())
            record.name = name_in(signature);
        launch->name = record.name.c_str();
        launch->refusal = refusal_of(config, record, bound);
    }
    launch->config = config;
    launch->run = run_grid;
    launch->destroy = [](shim_launch *self) { delete static_cast<Launch *>(self); };
    return cudaError_t(stand_in_launch(config.stream, launch));
}

} // namespace shim
