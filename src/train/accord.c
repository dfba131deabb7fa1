// Before the ranks of a world exchange anything else, each describes its run, a line for each thing
// that must be the same on all. Threads and memory limits may differ, as machines do.
#include "train/trainer.h"

#include "pipe/model.h"

#include <inttypes.h>

typedef struct account {
    stc_heap heap;
    STC_LIST(char) text;
} account;

STC_PRINTF(2) static void say(account *a, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *line = stc_heap_format(&a->heap, format, arguments);
    va_end(arguments);
    for (; line && *line; line++)
        STC_PUSH(&a->heap, &a->text, *line);
    STC_PUSH(&a->heap, &a->text, '\n');
}

static void describe_options(account *a, const stc_trainer_options *o) {
    const stc_sharding *s = &o->sharding;
    const stc_optimizer *optimizer = &o->optimizer;
    say(a, "%d pipeline ranks of %d replicas", o->ranks, o->replicas);
    say(a, "purpose %d, with %d variants", (int)o->purpose, o->variants);
    say(a, "seed %" PRIu64 ", from step %" PRId64, o->seed, o->first_step);
    say(a, "micro-batches of %" PRId64 " rows, cut to the lengths in '%s'", o->micro_batch_rows,
        o->row_lengths ? o->row_lengths : "");
    say(a, "the device %s", o->device == STC_CUDA ? "CUDA" : "CPU");
    say(a, "schedule %s, recompute %s, offload %u", o->scheduler->name,
        stc_recompute_name(o->recompute), o->offload);
    say(a, "sharding %s of size %d, exact %d, broadcast %d", stc_strategy_name(s->strategy),
        s->shard_size, s->exact, s->broadcast);
    say(a, "prefetch %d backward and %d forward, up to %d", (int)s->backward_prefetch,
        !s->no_forward_prefetch, s->prefetch_limit);
    say(a, "precision %d, %d and %d, loss scale %g and %d", (int)o->precision.parameters,
        (int)o->precision.reduction, (int)o->precision.buffers, o->precision.loss_scale,
        o->precision.growth_steps);
    say(a, "optimizer %d, with learning rate %.15g", (int)optimizer->kind,
        optimizer->learning_rate);
    say(a, "decay %.15g, clip %.15g, momentum %.15g, betas %.15g and %.15g, epsilon %.15g",
        optimizer->weight_decay, optimizer->clip, optimizer->momentum, optimizer->betas[0],
        optimizer->betas[1], optimizer->epsilon);
    for (int i = 0; i < o->group_count; i++)
        say(a, "group %d, with rate factor %.15g and decay %.15g", i + 1, o->groups[i].rate_factor,
            o->groups[i].weight_decay);
}

static void describe_model(account *a, const stc_trainer *trainer) {
    const stc_model *model = trainer->model;
    const stc_deployment *d = &trainer->deployment;
    for (const stc_parameter_info *p = model->parameters.items;
         p && p < model->parameters.items + model->parameters.count; p++)
        say(a, "parameter '%s' of %s%s%s, in group %d", p->name, stc_type_describe(p->type).text,
            p->options.frozen ? ", frozen" : "", p->options.ignored ? ", ignored" : "",
            p->options.group);
    for (int layer = 0; layer < model->layers.count; layer++)
        say(a, "layer '%s' in stage %d", model->layers.items[layer].name, d->stage_of_layer[layer]);
    for (int i = 0; i < d->units.count; i++)
        say(a, "unit '%s' as number %d in order of use, with %d parameters", d->units.items[i].name,
            i, d->units.items[i].seats.count);
}

stc_status stc_reach_accord(const stc_trainer *trainer, stc_status planning) {
    if (!trainer->options.world)
        return planning;
    account a = {0};
    if (planning) {
        say(&a, "a refusal: %s", stc_status_message(planning));
    } else {
        describe_options(&a, &trainer->options);
        describe_model(&a, trainer);
    }
    STC_PUSH(&a.heap, &a.text, '\0');
    stc_keep_first(&planning, stc_heap_status(&a.heap));
    stc_keep_first(&planning, stc_group_agree(trainer->options.world, "the run",
                                              a.heap.failed ? "no memory" : a.text.items));
    stc_heap_clear(&a.heap);
    return planning;
}
