#include "checkpoint/recompute.h"

#include <stagecoach/sharding.h>

#include "base/integer.h"

enum { F = 1U << STC_PHASE_FORWARD, I = 1U << STC_PHASE_INPUT, W = 1U << STC_PHASE_WEIGHT };

// One micro-batch in one stage.
typedef struct stage_pass {
    const stc_checkpointing *checkpointing;
    stc_layer_range layers;
    int run_length;
    int rest;       // the first layer after the runs
    int again;      // the first layer of R; the end if there is no R
    int first_of_r; // the same for those of the stage's micro-batches that have one
    bool backward_is_next;
} stage_pass;

stc_status stc_checkpointing_start(stc_checkpointing *checkpointing, int micro_batches,
                                   stc_heap *heap) {
    stc_checkpointing *c = checkpointing;
    c->defers_weights = STC_NEW(heap, bool, c->stages);
    c->backward_is_next = STC_NEW(heap, bool, (int64_t)micro_batches * c->stages);
    c->visits = STC_NEW(heap, stc_visit, 2 * (int64_t)c->signature->layer_count);
    return c->defers_weights && c->backward_is_next && c->visits ? STC_OK : stc_out_of_memory();
}

static bool *backward_is_next_at(const stc_checkpointing *c, const stc_instruction *about) {
    return &c->backward_is_next[(int64_t)about->micro_batch * c->stages + about->stage];
}

void stc_checkpoint_forward(stc_checkpointing *checkpointing, const stc_instruction *about,
                            bool backward_is_next) {
    *backward_is_next_at(checkpointing, about) = backward_is_next;
}

// Without one there is nothing to recompute.
static bool has_backward(const stc_checkpointing *c, stc_layer_range range) {
    return stc_layers_have_backward(c->signature, range.first, range.end);
}

static stage_pass pass_of(const stc_checkpointing *c, const stc_instruction *about) {
    stc_layer_range layers = {c->first_layer[about->stage], c->first_layer[about->stage + 1]};
    stc_stage_recomputation chosen =
        has_backward(c, layers) ? c->recomputation[about->stage] : (stc_stage_recomputation){0};
    stc_recompute mode = stc_mode_before_backward(c->recompute, chosen, layers.end - layers.first,
                                                  about->stage + 1 == c->stages);
    bool next = *backward_is_next_at(c, about);
    return (stage_pass){
        .checkpointing = c,
        .layers = layers,
        .run_length = (int)stc_max(chosen.run_length, 1),
        .rest = layers.first + chosen.in_backward,
        .again = layers.end - (stc_recompute_applies(mode, next) ? chosen.before_backward : 0),
        .first_of_r = layers.end - chosen.before_backward,
        .backward_is_next = next,
    };
}

bool stc_recomputes_before_backward(const stc_checkpointing *checkpointing,
                                    const stc_instruction *about) {
    stage_pass p = pass_of(checkpointing, about);
    return p.again < p.layers.end;
}

static stc_layer_range run_of(const stage_pass *p, int layer) {
    int end = p->rest - (p->rest - 1 - layer) / p->run_length * p->run_length;
    return (stc_layer_range){(int)stc_max(p->layers.first, end - p->run_length), end};
}

// Whether its forward saves next to nothing beside what it hands on, as an embedding's does.
static bool saves_little(const stc_model_signature *signature, int layer) {
    const stc_layer_signature *own = &signature->layers[layer];
    int64_t saved = 0, passed_on = 0;
    for (int i = 0; i < own->arguments.count; i++) {
        const stc_logical_buffer *buffer = stc_buffer_of(signature, &own->arguments.items[i]);
        if (buffer && buffer->from == layer && buffer->phase == STC_PHASE_FORWARD)
            *(buffer->to == layer ? &saved : &passed_on) += buffer->bytes;
    }
    return saved < passed_on / 32;
}

// To run an embedding again would keep its weights gathered from a tied head's backward to its own.
static bool runs_again(const stc_checkpointing *c, stc_layer_range run) {
    return has_backward(c, run) &&
           (run.end - run.first > 1 || !saves_little(c->signature, run.first));
}

static bool has_runs(const stage_pass *p) {
    return p->rest > p->layers.first;
}

// Of F, or with `recomputing` of R.
static stc_visit forward_visit(const stage_pass *p, int layer, bool recomputing) {
    bool in_run = layer < p->rest && has_backward(p->checkpointing, run_of(p, layer));
    bool before_r = !recomputing && layer >= p->again;
    bool waits = !recomputing && !p->backward_is_next;
    return (stc_visit){
        .layer = layer,
        .phases = F,
        .recomputing = recomputing,
        .end = recomputing ? p->layers.end : p->checkpointing->signature->layer_count,
        .checkpointing = before_r || (in_run && runs_again(p->checkpointing, run_of(p, layer))),
        .first_again = in_run && !before_r ? run_of(p, layer).first : p->again,
        .offloads = p->checkpointing->offload & STC_OFFLOAD_ACTIVATIONS && (waits || in_run),
        .shares_its_place = layer >= p->first_of_r || (has_runs(p) && (in_run || !waits)),
    };
}

static stc_visit *list_backward(const stage_pass *p, stc_layer_range range, unsigned phases,
                                stc_visit *next) {
    for (int layer = range.end - 1; layer >= range.first; layer--)
        *next++ = (stc_visit){.layer = layer,
                              .phases = phases,
                              .end = p->checkpointing->signature->layer_count,
                              .shares_its_place = layer >= p->first_of_r || has_runs(p)};
    return next;
}

static stc_visit *list_runs(const stage_pass *p, unsigned phases, stc_visit *next) {
    for (stc_layer_range run = {p->rest, p->rest}; run.first > p->layers.first;) {
        run = run_of(p, run.first - 1);
        if (!has_backward(p->checkpointing, run))
            continue;
        bool again = phases & I && runs_again(p->checkpointing, run);
        for (int layer = run.first; again && layer < run.end; layer++)
            *next++ = (stc_visit){.layer = layer,
                                  .phases = F,
                                  .recomputing = true,
                                  .end = run.end,
                                  .shares_its_place = true};
        next = list_backward(p, run, phases, next);
    }
    return next;
}

// B takes each layer through both of its phases in turn, while its gradients are still in cache.
int stc_list_visits(stc_checkpointing *checkpointing, const stc_instruction *about,
                    stc_span_kind kind) {
    stage_pass p = pass_of(checkpointing, about);
    stc_visit *visits = checkpointing->visits, *next = visits;
    if (kind == STC_SPAN_FORWARD || kind == STC_SPAN_RECOMPUTE) {
        bool recomputing = kind == STC_SPAN_RECOMPUTE;
        for (int layer = recomputing ? p.again : p.layers.first; layer < p.layers.end; layer++)
            *next++ = forward_visit(&p, layer, recomputing);
        return (int)(next - visits);
    }
    unsigned phases =
        (kind == STC_SPAN_WEIGHT_GRADIENT ? 0 : I) | (kind == STC_SPAN_INPUT_GRADIENT ? 0 : W);
    next = list_backward(&p, (stc_layer_range){p.rest, p.layers.end}, phases, next);
    if (checkpointing->defers_weights[about->stage])
        next = list_runs(&p, phases, next);
    else if (phases & I)
        next = list_runs(&p, I | W, next);
    return (int)(next - visits);
}
