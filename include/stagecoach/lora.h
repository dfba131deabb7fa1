// Low-rank adaptation. A linear layer's weight W stays frozen, and two thin matrices are trained in
// its place, so that the layer computes with W + scale * B A.
#ifndef STAGECOACH_LORA_H
#define STAGECOACH_LORA_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

#define STC_MAX_LORA_RANK 65536

typedef struct stc_lora_options {
    int rank;
    double alpha;   // the scale is alpha / rank; 2 * rank
    double dropout; // of the input of A, in training
    bool in_out;    // the weight is (in, out), for stc_matmul, and not (out, in), for stc_linear
} stc_lora_options;

typedef struct stc_lora {
    stc_parameter weight;
    stc_parameter a; // (rank, in); it starts random, with the variance of PEFT's
    stc_parameter b; // (out, rank); it starts as zeros
    double scale, dropout;
    bool in_out;
} stc_lora;

// Freezes a matrix, and declares its A and B as optional parameters. For "NAME.weight" or "NAME"
// they are "NAME.lora_A.weight" and "NAME.lora_B.weight".
//
// The layers stay as they are: where stc_linear, stc_matmul or their _add forms take the weight
// from stc_use, they add the low-rank term. Any other use would miss that term, and is the layer's
// error.
void stc_model_add_lora(stc_model *model, stc_parameter weight, stc_lora_options options);

// NULL for a parameter that has none. Valid until the model next changes.
const stc_lora *stc_model_lora(const stc_model *model, stc_parameter weight);

// A model with LoRA, and a source of all its parameters, as from stc_trainer_weights.
typedef struct stc_adapted_weights {
    const stc_model *model;
    stc_weight_source source;
} stc_adapted_weights;

// A source for the same model without LoRA, valid while `adapted` is. It gives each f32 weight
// rounded to its storage format, as the layers see it, plus scale * B A.
stc_weight_source stc_lora_merge(const stc_adapted_weights *adapted);

STC_END_DECLARATIONS

#endif
