// The forward pass's matmuls for the heads of one token, as in generation. They are too few to pay
// for copying the sources, so thin matmuls read the cache where it lies. Every element is the same
// chain of multiply-adds as in a strip, so a token has the same bits alone as among others.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_SINGLE_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_SINGLE_H

#include "device/cpu/kernels/generic/attention/scores.h"
#include "device/cpu/kernels/generic/thin_matmul.h"

INLINE bool is_single(const block_queries *queries) {
    return queries->attention->queries == 1 && queries->count <= STRIP_HEIGHT;
}

static const float *source_address(const score_tile *part, const void *array, int64_t column) {
    int64_t element = source_offset(&part->queries->block->text, part->source + column);
    const char *bytes = array;
    return (const void *)(bytes + element * format_bytes(part->queries->attention->source_format));
}

// As multiply_heads, for the scaled queries and the key.
static void multiply_single(const score_tile *part, float *dots) {
    const block_queries *queries = part->queries;
    const stc_cpu_attention *attention = queries->attention;
    memset(dots, 0, (size_t)part->count * CHUNK_SOURCES * sizeof(float));
    add_thin_matmul(
        &(stc_cpu_matmul){.m = part->count,
                          .n = CHUNK_SOURCES,
                          .k = attention->head_size,
                          .a = {queries->scaled, queries->head.stride, 1},
                          .b = {source_address(part, attention->key, 0), 1, attention->key_stride},
                          .b_format = attention->source_format,
                          .c = dots},
        part->columns[0]);
}

// As accumulate_sources, for the value.
static void accumulate_single(const score_tile *part, const float *weights, const float *factors,
                              float *sums) {
    const stc_cpu_attention *attention = part->queries->attention;
    const head_layout head = part->queries->head;
    const stc_range columns = part->columns[0];
    if (starts_strip(part, 0))
        zero_heads(head, sums, 0, part->count);
    for (int64_t row = 0; row < part->count; row++)
        for (int64_t i = row * head.stride; i < row * head.stride + head.size; i += LANES)
            store(sums + i, load(sums + i) * factors[row]);
    add_thin_matmul(&(stc_cpu_matmul){.m = part->count,
                                      .n = head.stride,
                                      .k = columns.end - columns.begin,
                                      .a = {weights + columns.begin, CHUNK_SOURCES, 1},
                                      .b = {source_address(part, attention->value, columns.begin),
                                            attention->key_stride, 1},
                                      .b_format = attention->source_format,
                                      .c = sums},
                    (stc_range){0, head.size});
}

#endif
