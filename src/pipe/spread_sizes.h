// Sizes for micro-batches whose counts of tokens differ widely. Filling each up to the next size
// takes the least padding if the sizes lie as densely, on a logarithmic scale, as the square root
// of the tokens' density (Panter and Dite's rule for a quantizer).
#ifndef STC_PIPE_SPREAD_SIZES_H
#define STC_PIPE_SPREAD_SIZES_H

#include "pipe/length_buckets.h"

// Of a micro-batch. They are taken to be log-normal, but for those with a long row.
typedef struct stc_token_counts {
    double mean, deviation;
    double long_share; // of all tokens, in long rows
} stc_token_counts;

// Adds sizes below the last that the list has, as far as it has room and they are worth compiling.
void stc_spread_sizes(stc_token_counts counts, stc_length_buckets *sizes);

#endif
