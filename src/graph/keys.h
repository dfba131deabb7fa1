// The ops behind stc_random_keys and dropout.
#ifndef STC_GRAPH_KEYS_H
#define STC_GRAPH_KEYS_H

#include <stagecoach/ext/op.h>

typedef struct stc_key_attributes {
    int64_t rows;
    uint64_t stream; // tells one op's numbers from another's
} stc_key_attributes;

extern const stc_op stc_op_random_keys; // (an stc_seed) → keys

typedef struct stc_token_key_attributes {
    uint64_t stream;
    int64_t columns; // of a token, in a dropout's input; or else 0
    int64_t heads;   // of an attention; or else 0
} stc_token_key_attributes;

// For rows that lie end to end. With these keys a token draws what it would in its own row.
//
// (an stc_seed, origins) → keys (1, tokens) or (1, tokens, heads)
extern const stc_op stc_op_token_keys;

typedef struct stc_spread_key_attributes {
    int64_t count;   // of the keys that each becomes
    int64_t columns; // that each of those serves in a dropout; 0 for an attention's heads
} stc_spread_key_attributes;

// Gives each piece of a row a key of its own, with which it draws what it would in the whole row.
// A rank can then take the keys of its own pieces.
//
// (keys) → keys (as many as there were, count)
extern const stc_op stc_op_spread_keys;

// The keys for a dropout of x, or absent if none is to be recorded.
stc_value stc_dropout_keys(stc_graph *graph, stc_value x);

// The same for the probabilities of an attention: (B), or (B, T, heads) with a key for each query.
stc_value stc_attention_keys(stc_graph *graph, stc_value query, int heads);

#endif
