// Partial loads and stores, for the sets of four lanes, which have no masked ones.
#ifndef STC_DEVICE_CPU_KERNELS_SETS_UNMASKED_H
#define STC_DEVICE_CPU_KERNELS_SETS_UNMASKED_H

static inline vector load_first(const float *from, int count) {
    return (vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

static inline void store_first(float *to, int count, vector x) {
    to[0] = x[0];
    if (count > 1)
        to[1] = x[1];
    if (count > 2)
        to[2] = x[2];
}

#endif
