// For the few functions that the host and GPU kernels must agree on to the bit, and so share.
#ifndef STC_BASE_ANYWHERE_H
#define STC_BASE_ANYWHERE_H

#ifdef __CUDACC__
#define STC_ANYWHERE static inline __host__ __device__
#else
#define STC_ANYWHERE static inline
#endif

#endif
