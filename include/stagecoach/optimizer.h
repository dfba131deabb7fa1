// Optimizers, with PyTorch's formulas, and learning-rate schedules. To write one of your own, see
// <stagecoach/ext/optimizer.h>.
#ifndef STAGECOACH_OPTIMIZER_H
#define STAGECOACH_OPTIMIZER_H

#include <stagecoach/api.h>

#include <stdbool.h>
#include <stdint.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_optimizer_kind { STC_SGD, STC_ADAMW, STC_BY_RULE } stc_optimizer_kind;

// Zero is a meaningful value of most fields, so start from stc_sgd, stc_adamw or stc_muon.
typedef struct stc_optimizer {
    stc_optimizer_kind kind;
    double learning_rate;
    double weight_decay; // on parameters of two axes or more, so never on biases or norm gains
    double clip;         // limit on the global gradient norm; 0 for none
    double momentum;     // SGD and Muon
    double betas[2];     // AdamW
    double epsilon;      // AdamW and Muon
    bool chosen;         // tells stc_sgd(0) from an optimizer that was left out

    const struct stc_optimizer_rule *rule; // NULL for SGD and AdamW
    double constants[4];                   // for a rule to read, like the momentum and the betas
} stc_optimizer;

// For parameters that are to be treated otherwise than the rest.
typedef struct stc_optimizer_group {
    double rate_factor;  // times the optimizer's learning rate
    double weight_decay; // in place of the optimizer's, whatever the parameter's shape

    // Left out, it is the trainer's. It gives only the rule and its constants, so its learning
    // rate, decay and clip must each be 0 or else what holds anyway.
    stc_optimizer optimizer;
} stc_optimizer_group;

// No momentum, decay or clipping.
stc_optimizer stc_sgd(double learning_rate);

// Betas 0.9 and 0.999, epsilon 1e-8, and no decay or clipping.
stc_optimizer stc_adamw(double learning_rate);

// What Muon's rate is multiplied by, for a matrix of A rows and B columns. PyTorch's adjust_lr_fn.
typedef enum stc_muon_scaling {
    STC_MUON_ORIGINAL,        // sqrt(max(1, A / B)), which wants a far higher rate than AdamW
    STC_MUON_MATCH_RMS_ADAMW, // 0.2 sqrt(max(A, B)), which suits AdamW's rate and decay
} stc_muon_scaling;

// torch.optim.Muon: Nesterov momentum of 0.95, five Newton-Schulz steps in bf16, epsilon 1e-7, and
// no decay or clipping. It takes only matrices, so it is usually the optimizer of a group.
stc_optimizer stc_muon(double learning_rate, stc_muon_scaling scaling);

typedef enum stc_decay { STC_DECAY_CONSTANT, STC_DECAY_LINEAR, STC_DECAY_COSINE } stc_decay;

// The rate climbs in a line to `peak` at step `warmup_steps`. The next step is still at the peak,
// and from there it decays so that it would reach `minimum` one step after `total_steps`. Every
// step of the run therefore moves the weights.
typedef struct stc_rate_schedule {
    stc_decay decay;
    double peak;
    double minimum;
    int64_t warmup_steps;
    int64_t total_steps;
} stc_rate_schedule;

// Steps count from 1.
double stc_rate_at(const stc_rate_schedule *schedule, int64_t step);

STC_END_DECLARATIONS

#endif
