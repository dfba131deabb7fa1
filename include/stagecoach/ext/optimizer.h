// Writing an optimizer. Its rule is one constant descriptor, whose step records ordinary ops, so it
// runs on every device. The trainer clips the gradients, leaves out frozen parameters and skipped
// steps, and shards, offloads, saves and resumes the state.
#ifndef STAGECOACH_EXT_OPTIMIZER_H
#define STAGECOACH_EXT_OPTIMIZER_H

#include <stagecoach/ops.h>
#include <stagecoach/optimizer.h>

STC_BEGIN_DECLARATIONS

#define STC_MAX_OPTIMIZER_STATES 4

// One update of one parameter. Every value is f32, or f64 for an f64 parameter.
typedef struct stc_optimizer_step {
    // For its momentum, betas, epsilon and constants. Whatever changes from step to step is below.
    const stc_optimizer *optimizer;

    // These have one type. The step replaces the weight and the states with their new values.
    stc_value weight;
    stc_value gradient; // clipped, and without the loss scale
    stc_value states[STC_MAX_OPTIMIZER_STATES];

    // Scalars, which follow the parameter's group.
    stc_value rate;
    stc_value decay;
    stc_value number; // of this update, from 1; skipped steps do not count
} stc_optimizer_step;

typedef struct stc_optimizer_rule {
    // Saved steps know a rule and its states by these names. Each has up to 32 letters, digits, '_'
    // or '-'. A state has an element for each of the parameter's, and starts as zeros.
    const char *name;
    const char *states[STC_MAX_OPTIMIZER_STATES];

    // The step sees each parameter in its own shape, on one of the ranks that hold a part of it.
    // Otherwise it sees flat pieces, and must treat every element by itself.
    bool whole_tensors;

    // Records the update, and gives the same ops whenever it gets the same types. It runs several
    // times while a trainer is created, on several threads at once, and never after that. It can
    // refuse a parameter with stc_graph_fail.
    void (*step)(stc_graph *graph, stc_optimizer_step *step);
} stc_optimizer_rule;

// Every other setting is 0. `rule` must outlive the trainer.
stc_optimizer stc_optimizer_with(const stc_optimizer_rule *rule, double learning_rate);

STC_END_DECLARATIONS

#endif
