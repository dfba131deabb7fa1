// Draws the next token from a row of logits.
#ifndef STC_CLI_COMMANDS_GENERATE_SAMPLER_H
#define STC_CLI_COMMANDS_GENERATE_SAMPLER_H

#include <stagecoach/status.h>

#include <stdint.h>

// They apply in this order, as in transformers.
typedef struct sampling {
    double temperature; // 0 takes the likeliest token, and the lowest of those that tie
    int64_t top_k;      // 0 for all
    double top_p;
} sampling;

// Picks among the first `count` tokens, by `chance`, which is uniform on [0, 1).
STC_MUST_USE stc_status sample_token(sampling how, const float *logits, int count, double chance,
                                     int *out_token);

#endif
