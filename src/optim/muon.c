// Muon: Nesterov momentum, whose direction is made nearly orthogonal before it is applied. It
// rounds to bf16 wherever torch.optim.Muon does.
#include <stagecoach/ext/optimizer.h>

#include "ops/sliced_matmul.h"

#include <math.h>

// The iteration takes each singular value s to a s + b s³ + c s⁵.
static const double a = 3.4445, b = -4.7750, c = 2.0315;
enum { ITERATIONS = 5 };

static stc_value narrow(stc_graph *g, stc_value x) {
    return stc_cast(g, x, STC_BF16);
}

static stc_value widen(stc_graph *g, stc_value x) {
    return stc_cast(g, x, STC_F32);
}

// The product of two bf16 matrices, in f32.
static stc_value product(stc_graph *g, stc_value x, bool transposes_x, stc_value y,
                         bool transposes_y) {
    stc_sliced_matmul whole = {1, 1, 1, 1, transposes_x, transposes_y, .widens = true};
    return STC_APPLY(g, &stc_op_sliced_matmul, &whole, x, y);
}

// The Newton-Schulz iteration. Its Gram matrix is the smaller of X Xᵀ and Xᵀ X.
static stc_value orthogonalize(stc_graph *g, stc_value x, double epsilon) {
    stc_type type = stc_value_type(g, x);
    bool tall = type.shape[0] > type.shape[1];
    x = widen(g, narrow(g, x));
    stc_value norm = stc_sqrt(g, stc_sum(g, stc_multiply(g, x, x)));
    x = narrow(g, stc_divide(g, x, stc_clamp(g, widen(g, narrow(g, norm)), epsilon, INFINITY)));
    for (int i = 0; i < ITERATIONS; i++) {
        stc_value gram = narrow(g, product(g, x, tall, x, !tall));
        stc_value square = product(g, gram, false, gram, false);
        stc_value p =
            narrow(g, stc_add(g, stc_scale(g, square, c), stc_scale(g, widen(g, gram), b)));
        stc_value px = tall ? product(g, x, false, p, true) : product(g, p, false, x, false);
        x = narrow(g, stc_add(g, px, stc_scale(g, widen(g, x), a)));
    }
    return stc_cast(g, x, type.dtype);
}

static stc_value interpolate(stc_graph *g, stc_value from, stc_value to, double share) {
    return stc_add(g, from, stc_scale(g, stc_subtract(g, to, from), share));
}

static void step(stc_graph *g, stc_optimizer_step *s) {
    const stc_optimizer *muon = s->optimizer;
    stc_type type = stc_value_type(g, s->weight);
    double rows = (double)type.shape[0], columns = (double)type.shape[1];
    bool matches_adamw = muon->constants[0] == STC_MUON_MATCH_RMS_ADAMW;
    if (type.axes != 2)
        stc_graph_fail(g,
                       "it is %s, and Muon takes only matrices; give the trainer stc_adamw, and "
                       "Muon to a group that has the matrices",
                       stc_type_describe(type).text);
    if (!matches_adamw && muon->constants[0] != STC_MUON_ORIGINAL)
        stc_graph_fail(g, "%g is no stc_muon_scaling", muon->constants[0]);
    if (muon->momentum >= 1)
        stc_graph_fail(g, "Muon's momentum is %g; it must be below 1", muon->momentum);
    if (!((float)muon->epsilon > 0))
        stc_graph_fail(g, "Muon's epsilon is %g; it must be above 0 in f32", muon->epsilon);

    s->states[0] = interpolate(g, s->states[0], s->gradient, 1 - muon->momentum);
    stc_value ahead = interpolate(g, s->states[0], s->gradient, 1 - muon->momentum);
    stc_value direction = orthogonalize(g, ahead, muon->epsilon);
    double scaling =
        matches_adamw ? 0.2 * sqrt(fmax(rows, columns)) : sqrt(fmax(1, rows / columns));
    stc_value change =
        stc_add(g, stc_scale(g, direction, scaling), stc_multiply(g, s->weight, s->decay));
    s->weight = stc_subtract(g, s->weight, stc_multiply(g, change, s->rate));
}

stc_optimizer stc_muon(double learning_rate, stc_muon_scaling scaling) {
    static const stc_optimizer_rule rule = {"muon", {"momentum"}, .whole_tensors = true, step};
    stc_optimizer muon = stc_optimizer_with(&rule, learning_rate);
    muon.momentum = 0.95;
    muon.epsilon = 1e-7;
    muon.constants[0] = scaling;
    return muon;
}
