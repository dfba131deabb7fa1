#include "train/consistency.h"

#include "collectives/group.h"
#include "model/model.h"
#include "pipe/schedule/schedule.h"

#include <inttypes.h>

typedef struct description {
    stc_heap heap;
    STC_LIST(char) text;
} description;

STC_PRINTF(2) static void add_line(description *d, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *line = stc_heap_format(&d->heap, format, arguments);
    va_end(arguments);
    for (; line && *line; line++)
        STC_PUSH(&d->heap, &d->text, *line);
    STC_PUSH(&d->heap, &d->text, '\n');
}

// A file may have another path on each machine, or other contents under one path.
static void describe_scheduler(description *d, const stc_scheduler *scheduler) {
    if (!scheduler)
        add_line(d, "schedule auto");
    else if (scheduler->fixed)
        add_line(d, "a fixed schedule of digest %016" PRIx64,
                 stc_schedule_digest(scheduler->fixed));
    else
        add_line(d, "schedule %s, with %d stages a rank", scheduler->name,
                 stc_scheduler_stages(scheduler, 1));
}

static void describe_options(description *d, const stc_trainer_options *o,
                             const stc_train_state *state) {
    const stc_sharding *s = &o->sharding;
    const stc_optimizer *optimizer = &state->parameters.optimizer;
    const char *strategy = stc_strategy_name(s->strategy); // the planner has yet to check it
    add_line(d, "%d pipeline ranks of %d replicas", o->ranks, o->replicas);
    add_line(d, "tp %d and cp %d", o->tensor_parallel, o->context_parallel);
    add_line(d, "purpose %d, with %d variants", (int)o->purpose, o->variants);
    add_line(d, "seed %" PRIu64 ", from step %" PRId64, o->seed, state->step);
    add_line(d, "micro-batches of %" PRId64 " rows, shortened to the lengths in '%s'",
             o->micro_batch_rows, o->row_lengths ? o->row_lengths : "");
    add_line(d, "usual_row_length %" PRId64 ", omit_frozen %d", o->usual_row_length,
             o->omit_frozen);
    const stc_row_statistics *rows = &o->row_statistics;
    add_line(d, "padding_free %d, balance_micro_batches %d, most_evaluated_documents %" PRId64,
             o->padding_free, o->balance_micro_batches, o->most_evaluated_documents);
    add_line(d, "rows of %.17g tokens, deviation %.17g, %.17g targets and %" PRId64 " documents",
             rows->mean_length, rows->length_deviation, rows->mean_targets, rows->most_documents);
    add_line(d, "documents of %.17g tokens, and usual rows of %.17g", rows->document_length,
             rows->usual_length);
    add_line(d, "sources of %.17g tokens, deviation %.17g, usual_source_length %" PRId64,
             rows->mean_source_length, rows->source_deviation, o->usual_source_length);
    add_line(d, "recorded_steps %" PRId64 ", reserved_bytes %" PRId64, o->recorded_steps,
             o->reserved_bytes);
    add_line(d, "the device %s", o->device == STC_CUDA ? "CUDA" : "CPU");
    describe_scheduler(d, o->scheduler);
    add_line(d, "recompute %s, offload %u", stc_recompute_name(o->recompute), o->offload);
    add_line(d, "sharding %s of size %d, exact %d, broadcast %d", strategy ? strategy : "unknown",
             s->shard_size, s->exact, s->broadcast);
    add_line(d, "detect_anomaly %d", o->detect_anomaly);
    add_line(d, "balance %d", (int)o->balance);
    for (int stage = 0; o->layers_per_stage && stage < o->stage_count; stage++)
        add_line(d, "%d layers in stage %d", o->layers_per_stage[stage], stage);
    add_line(d, "wrap %d, units of %" PRId64 " bytes, buckets of %" PRId64, (int)s->wrap,
             s->unit_bytes, s->bucket_bytes);
    add_line(d, "prefetch %d backward and %d forward, up to %d", (int)s->backward_prefetch,
             !s->no_forward_prefetch, s->prefetch_limit);
    add_line(d, "precision %d, %d and %d, loss scale %g and %d", (int)o->precision.parameters,
             (int)o->precision.reduction, (int)o->precision.buffers, o->precision.loss_scale,
             o->precision.growth_steps);
    add_line(d, "optimizer %d, with learning rate %.15g", (int)optimizer->kind,
             optimizer->learning_rate);
    add_line(d, "decay %.15g, clip %.15g, momentum %.15g, betas %.15g and %.15g, epsilon %.15g",
             optimizer->weight_decay, optimizer->clip, optimizer->momentum, optimizer->betas[0],
             optimizer->betas[1], optimizer->epsilon);
    if (optimizer->rule)
        add_line(d, "optimizer %s", stc_optimizer_describe(optimizer).text);
    for (int i = 0; i < o->group_count; i++) {
        add_line(d, "group %d, with rate factor %.15g and decay %.15g", i + 1,
                 o->groups[i].rate_factor, o->groups[i].weight_decay);
        if (!stc_optimizer_is_missing(&o->groups[i].optimizer))
            add_line(d, "group %d, with optimizer %s", i + 1,
                     stc_optimizer_describe(&o->groups[i].optimizer).text);
    }
}

static void describe_parameters(description *d, const stc_model *model,
                                const stc_trainer_options *o) {
    for (int i = 0; i < model->parameters.count; i++) {
        const stc_parameter_info *p = &model->parameters.items[i];
        add_line(d, "parameter '%s' of %s%s%s, in group %d", p->name,
                 stc_type_describe(p->type).text, p->options.frozen ? ", frozen" : "",
                 p->options.ignored ? ", ignored" : "", p->options.group);
        if (p->options.storage)
            add_line(d, "parameter '%s' stored as %s", p->name,
                     stc_storage_format_name(p->options.storage));
        if (o->sharding.broadcast || p->options.ignored || p->options.buffer)
            continue;
        if (o->weights.read || o->resume)
            add_line(d, "parameter '%s' from a weight source", p->name);
        else
            add_line(d, "parameter '%s' drawn with mean %.15g and deviation %.15g", p->name,
                     p->options.mean, p->options.deviation);
    }
}

static void describe_compiled(description *d, const stc_model *model,
                              const stc_compiled_model *compiled) {
    const stc_model_signature *signature = &compiled->signature;
    for (int layer = 0; layer < signature->layer_count; layer++)
        add_line(d, "layer '%s' with %d ops of digest %08" PRIx32 " in variant %d",
                 stc_model_layer_name(model, layer), compiled->graphs[layer]->nodes.count,
                 (uint32_t)stc_graph_digest(compiled->graphs[layer]), compiled->variant);
    for (int i = 0; i < signature->terms.count; i++)
        add_line(d, "%s '%s' with divisor %d, counting '%s'",
                 stc_term_kind(&signature->terms.items[i]), signature->terms.items[i].name,
                 (int)signature->terms.items[i].divisor, signature->terms.items[i].counted);
    for (int i = 0; i < signature->moments.count; i++) {
        stc_running_moments running = signature->moments.items[i].running;
        add_line(d, "moments in '%s' with momentum %.15g, deferred %d",
                 stc_model_parameter(model, running.mean)->name, running.momentum,
                 running.deferred);
    }
}

static void describe_layers(description *d, const stc_model *model, int variants,
                            const stc_batch_split *splits) {
    stc_batch shapes = splits->full->shapes;
    add_line(d, "an example of %" PRId64 " rows", splits->rows);
    for (int i = 0; i < shapes.count; i++)
        add_line(d, "micro-batches with '%s' of %s", shapes.tensors[i].name,
                 stc_type_describe(shapes.tensors[i].type).text);
    for (int variant = 0; variant < variants; variant++)
        describe_compiled(d, model, splits[variant].full);
}

static stc_status compare(stc_group *world, const char *what, description *d) {
    STC_PUSH(&d->heap, &d->text, '\0');
    stc_status status = stc_group_settle(world, stc_heap_status(&d->heap));
    if (!status)
        status = stc_group_agree(world, what, d->text.items);
    stc_heap_clear(&d->heap);
    return status;
}

stc_status stc_check_same_run(stc_group *world, const stc_trainer_options *options,
                              const stc_train_state *state, const stc_batch_split *splits) {
    if (!world)
        return STC_OK;
    description d = {0};
    describe_options(&d, options, state);
    describe_parameters(&d, state->model, options);
    describe_layers(&d, state->model, options->variants, splits);
    return compare(world, "the run", &d);
}

stc_status stc_check_same_plan(stc_group *world, const stc_plan *plan) {
    if (!world)
        return STC_OK;
    const stc_chosen_layout *layout = &plan->layout;
    const stc_parameter_storage *storage = &plan->placement.storage;
    const stc_model *model = storage->options.compiled.model;
    description d = {0};
    add_line(&d, "a plan for %d pipeline ranks, with recompute %s and sharding %s",
             layout->degrees.ranks, stc_recompute_name(layout->recompute),
             stc_strategy_name(layout->sharding.strategy));
    add_line(&d, "a plan for tp %d and cp %d, with a shard size of %d", layout->degrees.tp,
             layout->degrees.cp, layout->sharding.shard_size);
    describe_scheduler(&d, layout->scheduler);
    for (int stage = 0; stage < layout->stages; stage++)
        add_line(&d, "stage %d recomputing %d layers in runs of %d and %d before its backward%s",
                 stage, layout->recomputation[stage].in_backward,
                 layout->recomputation[stage].run_length,
                 layout->recomputation[stage].before_backward,
                 layout->selective ? ", and selectively" : "");
    for (int layer = 0; layer < model->layers.count; layer++)
        add_line(&d, "layer '%s' in stage %d", stc_model_layer_name(model, layer),
                 plan->placement.stage_of_layer[layer]);
    for (int i = 0; i < storage->units.count; i++)
        add_line(&d, "unit '%s' as number %d in order of use, with %d parameters",
                 storage->units.items[i].name, i, storage->units.items[i].slots.count);
    return compare(world, "the run", &d);
}

stc_status stc_check_same_ops(stc_group *world, const stc_model *model,
                              const stc_compiled_model *compiled) {
    description d = {0};
    describe_compiled(&d, model, compiled);
    return compare(world, "the ops for this batch", &d);
}
