// What a T5's config says, and the buckets of its relative positions.
#ifndef STC_MODELS_FAMILIES_T5_CONFIG_H
#define STC_MODELS_FAMILIES_T5_CONFIG_H

#include <stagecoach/backbone.h>
#include <stagecoach/config.h>
#include <stagecoach/safetensors.h>

enum { STC_T5_MOST_DISTANCE = 1 << 12 };

typedef struct stc_t5_buckets {
    int64_t count, most_distance;
    bool bidirectional; // keys after the query have half of them, and otherwise none
} stc_t5_buckets;

// Of a key that lies `distance` places after the query.
int32_t stc_t5_bucket(stc_t5_buckets buckets, int64_t distance);

// The distance from which on, in either direction, the bucket stays the same.
int64_t stc_t5_reach(stc_t5_buckets buckets);

typedef struct stc_t5_config {
    int64_t vocabulary, positions, width, inner, heads, head_size;
    int64_t encoder_blocks, decoder_blocks;
    int32_t start, padding;
    stc_t5_buckets buckets;
    stc_activation_function *activation;
    double epsilon, factor, dropout;
    bool gated, tied, scales_output;
} stc_t5_config;

stc_t5_config stc_t5_read_config(stc_config *config);

// These are the family's `suit_weights` and `export_config`.
bool stc_t5_suit_weights(stc_config *config, const stc_safetensors *file);
STC_MUST_USE stc_status stc_t5_export_config(stc_config *config);

#endif
