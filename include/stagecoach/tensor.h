// Element types, shapes and views of memory. Every tensor is dense and row-major.
#ifndef STAGECOACH_TENSOR_H
#define STAGECOACH_TENSOR_H

#include <stagecoach/api.h>

#include <stdbool.h>
#include <stdint.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_dtype {
    STC_F32,
    STC_F64,
    STC_I32,
    STC_I64,
    STC_U8,
    STC_BF16, // the upper half of an f32: its range, with 8 significant bits
    STC_F16,  // IEEE binary16: 11 significant bits, and nothing finite above 65,504
} stc_dtype;

#define STC_MAX_AXES 6

// An element type and a shape. With no axes it is a scalar.
typedef struct stc_type {
    stc_dtype dtype;
    int axes;
    int64_t shape[STC_MAX_AXES];
} stc_type;

// STC_TYPE(STC_F32, rows, 128) is a matrix, and STC_SCALAR(STC_F32) one number.
#ifdef __cplusplus
extern "C++" template <typename... sizes> stc_type stc_type_of(stc_dtype dtype, sizes... shape) {
    return {dtype, sizeof...(shape), {static_cast<int64_t>(shape)...}};
}
#define STC_TYPE stc_type_of
#define STC_SCALAR stc_type_of
#else
#define STC_TYPE(dtype, ...)                                                                       \
    ((stc_type){(dtype), (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define STC_SCALAR(dtype) ((stc_type){(dtype), 0, {0}})
#endif

// A view: it does not own `data`.
typedef struct stc_tensor {
    stc_type type;
    void *data;
} stc_tensor;

// A type in words, as "f32[4, 128]". It is returned by value, to be used in place:
// printf("%s", stc_type_describe(type).text).
typedef struct stc_type_text {
    char text[144];
} stc_type_text;

int64_t stc_dtype_bytes(stc_dtype dtype);
bool stc_dtype_is_real(stc_dtype dtype);

// The dtype of sums and statistics over values of `dtype`: f32 for bf16 and f16, or else itself.
stc_dtype stc_dtype_widened(stc_dtype dtype);

// Whether the type is well formed: a known dtype, no negative size, and under 2^48 bytes.
// The functions below expect that it is.
bool stc_type_is_valid(stc_type type);

int64_t stc_type_elements(stc_type type);
int64_t stc_type_bytes(stc_type type);
bool stc_type_equal(stc_type a, stc_type b);
stc_type_text stc_type_describe(stc_type type);

// The size of the last axis, and the product of all the others. Both are 1 for a scalar.
int64_t stc_type_columns(stc_type type);
int64_t stc_type_rows(stc_type type);

// One element of a tensor in host memory, whatever its dtype. With these, one reference kernel
// serves every precision. A real is rounded once, to the nearest and with ties to even, and one
// that is too large becomes infinite.
double stc_tensor_get(const stc_tensor *tensor, int64_t index);
void stc_tensor_set(const stc_tensor *tensor, int64_t index, double value);

STC_END_DECLARATIONS

#endif
