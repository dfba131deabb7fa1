// What a task's head is given of a language model. The backbone is the layers from tokens to hidden
// states, and the language head is the model's own way from those to logits.
//
// These structs own nothing, so a layer's data may hold them. In the shapes, B is rows, T is
// tokens, C is channels and V is the vocabulary.
#ifndef STAGECOACH_BACKBONE_H
#define STAGECOACH_BACKBONE_H

#include <stagecoach/model.h>

STC_BEGIN_DECLARATIONS

// They are bits, so that a task can name several.
typedef enum stc_backbone_kind {
    STC_DECODER_ONLY = 1,    // a token sees those before it, as in GPT-2 and Llama
    STC_ENCODER_ONLY = 2,    // a token sees all, as in BERT
    STC_ENCODER_DECODER = 4, // as T5; the hidden states are the decoder's
} stc_backbone_kind;

typedef struct stc_norm {
    stc_parameter gain;
    stc_parameter bias; // absent in an RMS norm
    double epsilon;
} stc_norm;

stc_value stc_normalize(stc_graph *graph, const stc_norm *norm, stc_value x);

typedef struct stc_projection {
    stc_parameter weight;
    stc_parameter bias; // may be absent
    bool in_out;        // the weight is (in, out), as GPT-2's are, and not (out, in)
} stc_projection;

stc_value stc_project(stc_graph *graph, const stc_projection *projection, stc_value x);

// A matrix with a row for each token.
typedef struct stc_token_table {
    stc_parameter weight;
    stc_parameter rows; // absent, unless an adapter trains a few rows while the weight is frozen
} stc_token_table;

typedef struct stc_backbone {
    int64_t width;          // C
    double deviation;       // of fresh matrices
    stc_token_table tokens; // the embedding
    bool tied;              // the language head has the embedding's weight

    // What is left to do after the last block. The norm's gain may be absent.
    stc_norm norm;
    double dropout;
} stc_backbone;

// The hidden states (B, T, C), in the layer after the backbone's last. In a batch of
// <stagecoach/generation.h> they are those of each row's last token, as (B, C).
stc_value stc_hidden_states(stc_graph *graph, const stc_backbone *backbone, const stc_tuple *tuple);

typedef stc_value stc_activation_function(stc_graph *graph, stc_value x);

typedef struct stc_language_head {
    int64_t vocabulary;
    stc_token_table table;
    stc_parameter bias; // may be absent
    double scale;       // of the hidden states; 1

    // With an activation, they first become norm(activation(dense(h))), as in BERT.
    stc_projection dense;
    stc_activation_function *activation;
    stc_norm norm;
} stc_language_head;

// The logits (..., V) of hidden states (..., C), in the precision of those.
stc_value stc_logits(stc_graph *graph, const stc_language_head *head, stc_value hidden);

// The cross-entropy of each of the targets (...), as f32, and 0 for STC_IGNORE. It is
// stc_linear_cross_entropy, so large logits never exist whole.
stc_value stc_token_losses(stc_graph *graph, const stc_language_head *head, stc_value hidden,
                           stc_value targets);

STC_END_DECLARATIONS

#endif
