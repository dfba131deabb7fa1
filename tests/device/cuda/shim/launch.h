// Where the shim meets the stand-in for the CUDA runtime. A launch under the shim copies its
// arguments into a closure, and the stand-in runs that when its stream gets there.
#ifndef STC_TESTS_SHIM_LAUNCH_H
#define STC_TESTS_SHIM_LAUNCH_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct shim_launch {
    const char *name; // the kernel's, in static storage

    // Runs the whole grid on the calling thread, with blocks and threads in an order that `seed`
    // picks. Any thread may call it, any number of times. It gives NULL, or says what a GPU would
    // have objected to, in text that lasts until this thread's next run.
    const char *(*run)(const struct shim_launch *launch, uint64_t seed);

    void (*destroy)(struct shim_launch *launch);
} shim_launch;

// The stand-in defines this. It owns `launch` from here on, also when it fails, and keeps a failure
// for cudaGetLastError. `stream` is a cudaStream_t, and the result a cudaError_t.
int stand_in_launch(void *stream, shim_launch *launch);

#ifdef __cplusplus
}
#endif

#endif
