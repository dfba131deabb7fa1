// Keeping the ranks of a world in step. At creation, and before each pass and update, each rank
// describes what it is about to do, a line for each thing that must be the same on all. Threads and
// memory may differ, as machines do.
#include "train/trainer.h"

#include <stagecoach/consensus.h>
#include <stagecoach/random.h>

#include "io/saved/checksum.h"
#include "model/model.h"
#include "pipe/schedule/schedule.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

stc_status stc_share_status(const stc_trainer *trainer, stc_status status) {
    return trainer->options.world ? stc_group_settle(trainer->options.world, status) : status;
}

// ---- At creation ----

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

// Options are compared before they are checked.
static const char *named(const char *name) {
    return name ? name : "unknown";
}

// A file may have another path on each machine, or other contents under one path.
static void describe_scheduler(account *a, const stc_scheduler *scheduler) {
    if (!scheduler)
        say(a, "schedule auto");
    else if (scheduler->fixed)
        say(a, "a fixed schedule of digest %016" PRIx64, stc_schedule_digest(scheduler->fixed));
    else
        say(a, "schedule %s, with %d stages a rank", scheduler->name,
            stc_scheduler_stages(scheduler, 1));
}

static void describe_options(account *a, const stc_trainer *trainer) {
    const stc_trainer_options *o = &trainer->options;
    const stc_sharding *s = &o->sharding;
    const stc_optimizer *optimizer = &o->optimizer;
    say(a, "%d pipeline ranks of %d replicas", o->ranks, o->replicas);
    say(a, "purpose %d, with %d variants", (int)o->purpose, o->variants);
    say(a, "seed %" PRIu64 ", from step %" PRId64, o->seed, o->first_step);
    say(a, "micro-batches of %" PRId64 " rows, cut to the lengths in '%s'", o->micro_batch_rows,
        o->row_lengths ? o->row_lengths : "");
    say(a, "the device %s", o->device == STC_CUDA ? "CUDA" : "CPU");
    describe_scheduler(a, o->scheduler);
    say(a, "recompute %s, offload %u", named(stc_recompute_name(o->recompute)), o->offload);
    say(a, "sharding %s of size %d, exact %d, broadcast %d", named(stc_strategy_name(s->strategy)),
        s->shard_size, s->exact, s->broadcast);
    say(a, "balance %d", (int)o->balance);
    for (int stage = 0; o->layers_per_stage && stage < o->stage_count; stage++)
        say(a, "%d layers in stage %d", o->layers_per_stage[stage], stage);
    say(a, "wrap %d, units of %" PRId64 " bytes, buckets of %" PRId64, (int)s->wrap, s->unit_bytes,
        s->bucket_bytes);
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

static void describe_parameters(account *a, const stc_trainer *trainer) {
    const stc_trainer_options *o = &trainer->options;
    for (int i = 0; i < trainer->model->parameters.count; i++) {
        const stc_parameter_info *p = &trainer->model->parameters.items[i];
        say(a, "parameter '%s' of %s%s%s, in group %d", p->name, stc_type_describe(p->type).text,
            p->options.frozen ? ", frozen" : "", p->options.ignored ? ", ignored" : "",
            p->options.group);
        if (o->sharding.broadcast || p->options.ignored || p->options.buffer)
            continue;
        if (o->weights.read)
            say(a, "parameter '%s' from a weight source", p->name);
        else
            say(a, "parameter '%s' drawn with mean %.15g and deviation %.15g", p->name,
                p->options.mean, p->options.deviation);
    }
}

static void describe_compiled(account *a, const stc_trainer *trainer,
                              const stc_compiled_model *compiled) {
    const stc_model_signature *signature = &compiled->signature;
    for (int layer = 0; layer < signature->layer_count; layer++)
        say(a, "layer '%s' with %d ops of digest %08" PRIx32 " in variant %d",
            stc_model_layer_name(trainer->model, layer), compiled->graphs[layer]->nodes.count,
            (uint32_t)stc_graph_digest(compiled->graphs[layer]), compiled->variant);
    for (int i = 0; i < signature->terms.count; i++)
        say(a, "loss '%s' with divisor %d, counting '%s'", signature->terms.items[i].name,
            (int)signature->terms.items[i].divisor, signature->terms.items[i].counted);
    for (int i = 0; i < signature->moments.count; i++) {
        stc_running_moments running = signature->moments.items[i].running;
        say(a, "moments in '%s' with momentum %.15g, deferred %d",
            stc_model_parameter(trainer->model, running.mean)->name, running.momentum,
            running.deferred);
    }
}

static void describe_layers(account *a, const stc_trainer *trainer,
                            const stc_batch_split *examples) {
    stc_batch shapes = examples->full->shapes;
    say(a, "an example of %" PRId64 " rows", examples->rows);
    for (int i = 0; i < shapes.count; i++)
        say(a, "micro-batches with '%s' of %s", shapes.tensors[i].name,
            stc_type_describe(shapes.tensors[i].type).text);
    for (int variant = 0; variant < trainer->options.variants; variant++)
        describe_compiled(a, trainer, examples[variant].full);
}

static stc_status compare(const stc_trainer *trainer, const char *what, account *a) {
    STC_PUSH(&a->heap, &a->text, '\0');
    stc_status status = stc_share_status(trainer, stc_heap_status(&a->heap));
    if (!status)
        status = stc_group_agree(trainer->options.world, what, a->text.items);
    stc_heap_clear(&a->heap);
    return status;
}

stc_status stc_agree_on_run(const stc_trainer *trainer, const stc_batch_split *examples) {
    if (!trainer->options.world)
        return STC_OK;
    account a = {0};
    describe_options(&a, trainer);
    describe_parameters(&a, trainer);
    describe_layers(&a, trainer, examples);
    return compare(trainer, "the run", &a);
}

stc_status stc_agree_on_units(const stc_trainer *trainer) {
    if (!trainer->options.world)
        return STC_OK;
    const stc_parameter_storage *d = &trainer->placement.storage;
    account a = {0};
    for (int layer = 0; layer < trainer->model->layers.count; layer++)
        say(&a, "layer '%s' in stage %d", stc_model_layer_name(trainer->model, layer),
            d->options.stage_of_layer[layer]);
    for (int i = 0; i < d->units.count; i++)
        say(&a, "unit '%s' as number %d in order of use, with %d parameters",
            d->units.items[i].name, i, d->units.items[i].slots.count);
    return compare(trainer, "the run", &a);
}

// ---- In a step ----

// One line. What does not fit in it still counts in the digest.
typedef struct intent {
    uint64_t digest;
    char text[512];

    // Of a pass. These too count in the digest, and are described only once that has differed.
    const stc_batch_split *cut;
    stc_batch values;
} intent;

STC_PRINTF(2) static void intend(intent *i, const char *format, ...) {
    char words[sizeof i->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    i->digest = stc_random_derive_name(i->digest, words);
    size_t used = strlen(i->text);
    memcpy(i->text + used, words, strnlen(words, sizeof i->text - 1 - used));
}

static uint64_t checksum_of(const stc_batch_tensor *tensor) {
    return stc_checksum(tensor->data, stc_type_bytes(tensor->type));
}

static void intend_contents(intent *own, const stc_batch_split *cut, stc_batch values) {
    own->cut = cut;
    own->values = values;
    own->digest = stc_random_derive(own->digest, cut->full->digest);
    for (int i = 0; i < values.count; i++)
        own->digest = stc_random_derive(own->digest, checksum_of(&values.tensors[i]));
}

static stc_status compare_contents(const stc_trainer *trainer, const intent *own) {
    account values = {0}, ops = {0};
    for (int i = 0; i < own->values.count; i++)
        say(&values, "'%s' with values of checksum %016" PRIx64, own->values.tensors[i].name,
            checksum_of(&own->values.tensors[i]));
    STC_TRY(stc_status_wrap(
        compare(trainer, "the batch", &values),
        "each rank must be given the same whole batch, and takes its own part of that"));
    describe_compiled(&ops, trainer, own->cut->full);
    return compare(trainer, "the ops for this batch", &ops);
}

static stc_status compare_intents(const stc_trainer *trainer, const intent *own) {
    static const char what[] = "the next call";
    stc_group *world = trainer->options.world;
    int64_t largest = (int64_t)(own->digest >> 1), smallest_negated = -largest;
    STC_TRY(stc_group_maximum(world, what, &largest));
    STC_TRY(stc_group_maximum(world, what, &smallest_negated));
    if (largest == -smallest_negated)
        return STC_OK;
    STC_TRY(stc_group_agree(world, what, own->text));
    if (own->cut)
        STC_TRY(compare_contents(trainer, own));
    return stc_fail(STC_INVALID, "the ranks disagree on %s, somewhere after \"%s\"", what,
                    own->text);
}

static void intend_update(intent *own, const stc_trainer *trainer) {
    intend(own, "an update at the learning rate %.15g", trainer->options.optimizer.learning_rate);
    for (int id = 1; id <= trainer->model->parameters.count; id++) {
        own->digest = stc_random_derive(own->digest, (uint64_t)trainer->parameters[id].updates);
        if (trainer->parameters[id].frozen)
            intend(own, ", '%s' frozen", trainer->model->parameters.items[id - 1].name);
    }
}

stc_status stc_agree_on_pass(const stc_trainer *trainer, const stc_compiled_model_key *key,
                             const stc_batch_split *cut, stc_aim aim, stc_status checking) {
    static const char *const modes[] = {
        [STC_TRAIN] = "training", [STC_EVALUATE] = "evaluation", [STC_PREDICT] = "prediction"};
    if (!trainer->options.world)
        return checking;
    intent own = {0};
    if (checking)
        intend(&own, "a refusal: %s", stc_status_message(checking));
    else
        intend(&own, "%s in variant %d%s, on", modes[key->mode], key->variant,
               trainer->unsynchronized ? " without synchronization" : "");
    for (int i = 0; !checking && i < key->batch.count; i++)
        intend(&own, " '%s' %s", key->batch.tensors[i].name,
               stc_type_describe(key->batch.tensors[i].type).text);
    for (int i = 0; !checking && i < trainer->model->scalars.count; i++)
        intend(&own, ", '%s' %.15g", trainer->model->scalars.items[i].name,
               trainer->named_scalars[i]);
    if (!checking && aim == STC_TO_STEP) {
        intend(&own, ", then ");
        intend_update(&own, trainer);
    }
    if (!checking)
        intend_contents(&own, cut, aim == STC_TO_PREPARE ? (stc_batch){0} : key->batch);
    stc_keep_first(&checking, compare_intents(trainer, &own));
    return checking;
}

stc_status stc_agree_on_update(const stc_trainer *trainer) {
    if (!trainer->options.world)
        return STC_OK;
    intent own = {0};
    intend_update(&own, trainer);
    return compare_intents(trainer, &own);
}
