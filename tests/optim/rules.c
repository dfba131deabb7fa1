#include "optim/rules.h"

#include <math.h>

static void drift_step(stc_graph *g, stc_optimizer_step *s) {
    const stc_optimizer *o = s->optimizer;
    stc_value mean = stc_add(g, stc_scale(g, s->states[0], o->momentum), s->gradient);
    stc_value offset = stc_fill(g, stc_value_type(g, mean), o->constants[3]);
    stc_value change = stc_add(g, stc_add(g, stc_tanh(g, mean), offset), s->states[3]);
    change = stc_add(g, change, stc_multiply(g, s->weight, s->decay));
    s->states[0] = mean;
    s->states[3] = s->states[2];
    s->states[2] = stc_multiply(g, s->gradient, s->number);
    s->states[1] = s->weight;
    s->weight = stc_subtract(g, s->weight, stc_multiply(g, change, s->rate));
}

stc_optimizer drift(double rate) {
    static const stc_optimizer_rule rule = {
        "drift", {"mean", "last_weight", "late", "later"}, .step = drift_step};
    stc_optimizer optimizer = stc_optimizer_with(&rule, rate);
    optimizer.momentum = 0.7;
    optimizer.constants[3] = 0.125;
    return optimizer;
}

// The change is the mean with its first row moved to the end, plus the gradient's whole sum.
static void blend_step(stc_graph *g, stc_optimizer_step *s) {
    int64_t rows = stc_value_type(g, s->weight).shape[0];
    stc_value mean = stc_add(g, stc_scale(g, s->states[0], 0.5), s->gradient);
    stc_value change =
        stc_concatenate(g, stc_slice(g, mean, 0, 1, rows - 1), stc_slice(g, mean, 0, 0, 1), 0);
    change = stc_add(g, change, stc_scale(g, stc_sum(g, s->gradient), 0.01));
    s->states[0] = mean;
    s->states[1] = s->weight;
    s->weight = stc_subtract(g, s->weight, stc_multiply(g, change, s->rate));
}

stc_optimizer blend(double rate) {
    static const stc_optimizer_rule rule = {"blend", {"mean", "last_weight"}, true, blend_step};
    return stc_optimizer_with(&rule, rate);
}

// ---- Plain loops ----

plain_parameter plain_parameter_of(const stc_tensor *weight) {
    stc_type type = weight->type;
    type.dtype = STC_F64;
    plain_parameter p = {.weight = lasting_tensor(type)};
    for (int64_t i = 0; i < stc_type_elements(type); i++)
        stc_tensor_set(&p.weight, i, stc_tensor_get(weight, i));
    for (int i = 0; i < STC_MAX_OPTIMIZER_STATES; i++)
        p.states[i] = lasting_tensor(type);
    return p;
}

static void plain_drift(double rate, double decay, const double *g, plain_parameter *p) {
    double *w = p->weight.data, *mean = p->states[0].data, *last = p->states[1].data;
    double *late = p->states[2].data, *later = p->states[3].data;
    for (int64_t i = 0; i < stc_type_elements(p->weight.type); i++) {
        mean[i] = 0.7 * mean[i] + g[i];
        last[i] = w[i];
        w[i] -= rate * (tanh(mean[i]) + 0.125 + later[i] + decay * w[i]);
        later[i] = late[i];
        late[i] = g[i] * p->updates;
    }
}

static void plain_blend(double rate, const double *g, plain_parameter *p) {
    double *w = p->weight.data, *mean = p->states[0].data, *last = p->states[1].data, sum = 0;
    int64_t count = stc_type_elements(p->weight.type), row = count / p->weight.type.shape[0];
    for (int64_t i = 0; i < count; i++) {
        mean[i] = 0.5 * mean[i] + g[i];
        sum += g[i];
    }
    for (int64_t i = 0; i < count; i++) {
        last[i] = w[i];
        w[i] -= rate * (mean[(i + row) % count] + 0.01 * sum);
    }
}

// X Xᵀ Y, for X and Y of one shape.
static double *times_gram(const double *x, const double *y, int64_t rows, int64_t columns) {
    double *result = lasting(rows * columns * (int64_t)sizeof *result);
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t k = 0; k < rows; k++) {
            double gram = 0;
            for (int64_t j = 0; j < columns; j++)
                gram += x[i * columns + j] * x[k * columns + j];
            for (int64_t j = 0; j < columns; j++)
                result[i * columns + j] += gram * y[k * columns + j];
        }
    }
    return result;
}

static void plain_muon(const stc_optimizer *muon, double rate, double decay, const double *g,
                       plain_parameter *p) {
    int64_t rows = p->weight.type.shape[0], columns = p->weight.type.shape[1];
    double *w = p->weight.data, *m = p->states[0].data, squares = 0;
    double *x = lasting_tensor(p->weight.type).data;
    for (int64_t i = 0; i < rows * columns; i++) {
        m[i] = 0.95 * m[i] + 0.05 * g[i];
        x[i] = 0.95 * m[i] + 0.05 * g[i];
        squares += x[i] * x[i];
    }
    for (int64_t i = 0; i < rows * columns; i++)
        x[i] /= fmax(sqrt(squares), 1e-7);
    for (int iteration = 0; iteration < 5; iteration++) {
        double *cube = times_gram(x, x, rows, columns), *fifth = times_gram(x, cube, rows, columns);
        for (int64_t i = 0; i < rows * columns; i++)
            x[i] = 3.4445 * x[i] - 4.775 * cube[i] + 2.0315 * fifth[i];
    }
    double scaling = muon->constants[0] == STC_MUON_ORIGINAL
                         ? sqrt(fmax(1, (double)rows / (double)columns))
                         : 0.2 * sqrt((double)(rows > columns ? rows : columns));
    for (int64_t i = 0; i < rows * columns; i++)
        w[i] = w[i] * (1 - rate * decay) - rate * scaling * x[i];
}

void plain_step(const stc_optimizer *optimizer, double rate, double decay,
                const stc_tensor *gradient, plain_parameter *p) {
    const double *g = plain_parameter_of(gradient).weight.data;
    p->updates++;
    if (optimizer->rule == drift(0).rule)
        plain_drift(rate, decay, g, p);
    else if (optimizer->rule == blend(0).rule)
        plain_blend(rate, g, p);
    else
        plain_muon(optimizer, rate, decay, g, p);
}

void mix_optimizers(net *n, int first, stc_trainer_options *options) {
    enum { BLEND = 2, MUON, KINDS };
    stc_optimizer_group *groups = lasting(MUON * sizeof *groups);
    groups[0] = (stc_optimizer_group){0.5, 0.1, drift(0)};
    groups[1] = (stc_optimizer_group){2, 0, blend(0)};
    groups[2] = (stc_optimizer_group){1, 0.2, stc_muon(0, STC_MUON_ORIGINAL)};
    for (int i = 0; i < n->parameter_count; i++) {
        int group = (first + i) % KINDS;
        n->options[i].group = group == MUON && n->weights[i].type.axes != 2 ? BLEND : group;
    }
    options->optimizer = stc_adamw(0.01);
    options->optimizer.clip = 0.5;
    options->groups = groups;
    options->group_count = MUON;
}
