// The step of an optimizer that is written in ordinary ops. It reads copies of a parameter's
// tensors, and its results replace those only if the parameter is not idle.
#ifndef STC_OPTIM_RULE_STEP_H
#define STC_OPTIM_RULE_STEP_H

#include "optim/optimizer.h"

// The tensors are in the order of a fused op's inputs, and have one shape. The new weight and
// states take the place of the old, each in its dtype.
void stc_record_rule(stc_graph *graph, const stc_optimizer *optimizer, int parameter,
                     stc_value *inputs);

// Stores `results`, from element `from` on, in a segment of the weight and of each state.
void stc_store_rule_results(stc_graph *graph, const stc_optimizer *optimizer, stc_segment segment,
                            const stc_value *inputs, const stc_value *results, int64_t from);

// The graph's error, as that of a parameter's step.
STC_MUST_USE stc_status stc_rule_status(const stc_graph *graph, const stc_optimizer *optimizer,
                                        const char *parameter);

typedef struct stc_rule_cost {
    double operations;
    double kernels;
} stc_rule_cost;

// Of a rule's step on a parameter of this type. A fused op, and a step that fails, cost nothing.
STC_MUST_USE stc_status stc_count_rule_cost(const stc_optimizer *optimizer, stc_type type,
                                            stc_rule_cost *out_cost);

#endif
