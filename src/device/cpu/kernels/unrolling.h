// How kernels have the compiler inline and unroll, so that their arrays are registers.
#ifndef STC_DEVICE_CPU_KERNELS_UNROLLING_H
#define STC_DEVICE_CPU_KERNELS_UNROLLING_H

// For functions whose arguments must be constants where they are used, or stay in registers.
#define INLINE static inline __attribute__((always_inline))

// For loops whose count is a constant once inlined. Given a number, Clang would unroll them by it
// before that, and leave their arrays in memory.
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define NOT_UNROLLED _Pragma("GCC unroll 1")

#endif
