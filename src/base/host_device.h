// For the few functions that the host and GPU kernels must agree on to the bit, and so share.
#ifndef STC_BASE_HOST_DEVICE_H
#define STC_BASE_HOST_DEVICE_H

#ifdef __CUDACC__
#define STC_HOST_DEVICE static inline __host__ __device__
#else
#define STC_HOST_DEVICE static inline
#endif

// C linkage for what both sides declare. Unlike STC_BEGIN_DECLARATIONS, these export nothing.
#ifdef __cplusplus
#define STC_BEGIN_C extern "C" {
#define STC_END_C }
#else
#define STC_BEGIN_C
#define STC_END_C
#endif

#endif
