#include "device/cuda/kernels/trial.h"

#include <stagecoach/random.h>

#include <stdlib.h>
#include <string.h>

stc_tensor zeros(suite *s, stc_type type) {
    void *data = stc_heap_allocate(&s->heap, stc_type_bytes(type) + 1, 1);
    if (!data) {
        fprintf(stderr, "there is no host memory for %s\n", stc_type_describe(type).text);
        exit(EXIT_FAILURE);
    }
    return (stc_tensor){type, data};
}

stc_tensor copy_of(suite *s, stc_tensor tensor) {
    stc_tensor copy = zeros(s, tensor.type);
    memcpy(copy.data, tensor.data, (size_t)stc_type_bytes(tensor.type));
    return copy;
}

static uint64_t next_key(suite *s) {
    return stc_random_derive(1, s->draws++);
}

stc_tensor spread(suite *s, stc_type type, double mean, double deviation) {
    stc_tensor tensor = zeros(s, type);
    uint64_t key = next_key(s);
    for (int64_t i = 0, count = stc_type_elements(type); i < count; i++)
        stc_tensor_set(&tensor, i, mean + deviation * stc_random_normal(key, (uint64_t)i));
    return tensor;
}

stc_tensor integers(suite *s, stc_type type, int64_t limit) {
    stc_tensor tensor = zeros(s, type);
    uint64_t key = next_key(s);
    for (int64_t i = 0, count = stc_type_elements(type); i < count; i++)
        stc_tensor_set(&tensor, i, (double)(stc_random_bits(key, (uint32_t)i) % limit));
    return tensor;
}

// With a deviation of 1, the numbers of an f64 would all fit an f32.
stc_tensor numbers(suite *s, stc_type type) {
    return stc_dtype_is_real(type.dtype) ? spread(s, type, 0, 0.99) : integers(s, type, 12);
}

stc_tensor random_bits(suite *s, stc_type type) {
    stc_tensor tensor = integers(s, STC_TYPE(STC_U8, stc_type_bytes(type)), 256);
    return (stc_tensor){type, tensor.data};
}

stc_tensor cycle(suite *s, stc_type type, const double *values, int count) {
    stc_tensor tensor = zeros(s, type);
    for (int64_t i = 0, elements = stc_type_elements(type); i < elements; i++)
        stc_tensor_set(&tensor, i, values[i % count]);
    return tensor;
}
