// Taking a batch through the ranks, and collecting what they made of it.
#include "train/trainer.h"

#include <stagecoach/random.h>

#include "model/batch.h"

#include <math.h>
#include <string.h>

// `pass` is NULL for an invocation that is none.
static stc_status run_invocation(stc_trainer *trainer, stc_invocation invocation,
                                 const stc_pass *pass) {
    STC_TRY(stc_workers_status(
        trainer->workers)); // an abandoned rank may still be reading the last invocation
    invocation.model = trainer->model;
    trainer->invocation = invocation;
    if (!invocation.timed)
        return stc_workers_invoke(trainer->workers, &trainer->invocation);
    return pass ? stc_record_pass(trainer, pass) : stc_record_update(trainer);
}

stc_status stc_run_invocation(stc_trainer *trainer, stc_invocation invocation) {
    return run_invocation(trainer, invocation, NULL);
}

// Micro-batch j goes to replica j % replicas, and empty ones fill the last round.
static stc_status run_pass(stc_trainer *trainer, stc_pass *pass, const stc_batch_split *cut,
                           stc_batch batch, const stc_tensor *results, const stc_invocation *next) {
    int replicas = trainer->options.replicas;
    bool training = pass->signature->mode == STC_TRAIN;
    for (int j = 0; j < pass->key.rounds * replicas; j++) {
        pass->parts[j] = stc_micro_batch_at(cut, j);
        char *scalars = pass->scalars + j % replicas * pass->scalar_bytes;
        *(stc_seed *)(scalars + stc_seed_offset(pass->signature, j / replicas)) =
            (stc_seed){trainer->options.seed, trainer->step.number,
                       pass->parts[j].first_row + (training ? trainer->step.rows : 0)};
    }
    for (int replica = 0; replica < replicas; replica++)
        memcpy(pass->scalars + replica * pass->scalar_bytes +
                   stc_named_scalar_offset(pass->signature, 0),
               trainer->named_scalars, (size_t)pass->signature->named_scalars * sizeof(double));
    stc_invocation invocation = {
        .program = &pass->program,
        .scalars = pass->scalars,
        .scalars_stride = pass->scalar_bytes,
        .timed = trainer->tracing && training,
        .next = next,
        .parts = pass->parts,
        .batch = batch,
        .results = results,
        .hook = trainer->options.hook,
    };
    return run_invocation(trainer, invocation, pass);
}

// ---- Losses ----

// A step's batches may bring terms of different names, so there is room for all that were ever
// seen.
stc_status stc_make_room_for_terms(stc_trainer *trainer, const stc_model_signature *signature) {
    stc_loss_accumulator *tab =
        signature->mode == STC_TRAIN ? &trainer->step.tab : &trainer->evaluation;
    for (int i = 0; i < signature->terms.count; i++)
        if (!STC_PUSH(&trainer->heap, &tab->terms, (stc_loss_term){0}))
            return stc_out_of_memory();
    return stc_make_room_for_moments(trainer, signature);
}

static stc_loss_term *term_named(stc_loss_accumulator *tab, const char *name) {
    int i = 0;
    while (i < tab->used && strcmp(tab->terms.items[i].name, name) != 0)
        i++;
    if (i == tab->used)
        tab->terms.items[tab->used++] = (stc_loss_term){.name = name};
    return &tab->terms.items[i];
}

static int64_t count_of(const stc_term *term, stc_batch batch, const stc_batch_split *cut) {
    switch (term->divisor) {
    case STC_PER_ROW:
        return cut->rows;
    case STC_PER_TARGET:
        return stc_batch_count_targets(stc_batch_find(batch, term->counted));
    case STC_PER_ELEMENT:
        return stc_type_elements(stc_batch_find(batch, term->counted)->type);
    case STC_PER_STEP:
        break;
    }
    return cut->count;
}

uint64_t stc_count_terms(stc_loss_accumulator *tab, const stc_batch_split *cut, stc_batch batch) {
    const stc_model_signature *signature = &cut->full->signature;
    uint64_t weighted = 0;
    for (int i = 0; i < signature->terms.count; i++) {
        const stc_term *term = &signature->terms.items[i];
        int64_t count = count_of(term, batch, cut);
        weighted += (uint64_t)count * stc_random_derive_name(0, term->name);
        if (tab)
            term_named(tab, term->name)->count += count;
    }
    return weighted;
}

// The host must find the step's loss not finite exactly when a device does.
static double read_loss(stc_dtype dtype, void *cell) {
    double loss = stc_tensor_get(&(stc_tensor){STC_SCALAR(dtype), cell}, 0);
    return stc_found_inf(stc_inf_mask_of(dtype), *(const uint64_t *)cell) ? loss * INFINITY : loss;
}

// In the order of the data and then of the layers, so that the layout cannot change the sums.
static stc_status add_up_losses(stc_trainer *trainer, const stc_pass *pass,
                                const stc_batch_split *cut, stc_loss_accumulator *tab) {
    const stc_model_signature *signature = pass->signature;
    int replicas = trainer->options.replicas;
    for (int rank = 0; rank < stc_all_ranks(trainer); rank++)
        if (stc_workers_executor(trainer->workers, rank))
            memcpy(trainer->inbox.data + rank * pass->scalar_bytes,
                   stc_workers_executor(trainer->workers, rank)->scalars.data,
                   (size_t)pass->scalar_bytes);
    STC_TRY(stc_workers_gather(trainer->workers, "the losses", trainer->inbox.data,
                               pass->scalar_bytes));
    for (int j = 0; j < cut->count; j++) {
        for (int i = 0; i < signature->slots.count; i++) {
            stc_loss_slot slot = signature->slots.items[i];
            const stc_term *term = &signature->terms.items[slot.term];
            int rank = stc_rank_of_layer(&trainer->placement.storage, slot.layer) * replicas +
                       j % replicas;
            term_named(tab, term->name)->sum += read_loss(
                term->dtype, trainer->inbox.data + rank * pass->scalar_bytes +
                                 stc_loss_offset(signature, pass->key.rounds, j / replicas, i));
        }
    }
    return STC_OK;
}

stc_status stc_score(stc_trainer *trainer, stc_pass *pass, const stc_batch_split *cut,
                     stc_batch batch, const stc_invocation *next, stc_loss_accumulator *tab) {
    for (int i = 0; i < pass->signature->terms.count; i++) {
        const stc_term *term = &pass->signature->terms.items[i];
        int64_t count = term_named(tab, term->name)->count;
        for (int replica = 0; replica < trainer->options.replicas; replica++) {
            char *scalars = pass->scalars + replica * pass->scalar_bytes;
            stc_tensor_set(&(stc_tensor){STC_SCALAR(term->dtype), scalars + stc_scale_offset(i)}, 0,
                           count ? trainer->loss_scale / (double)count : 0);
            *(uint64_t *)(scalars + stc_inf_mask_offset(pass->signature, i)) =
                count ? stc_inf_mask_of(term->dtype) : 0;
        }
    }
    STC_TRY(run_pass(trainer, pass, cut, batch, NULL, next));
    for (int j = 0; j < cut->count; j++)
        tab->flops += pass->parts[j].compiled->flops;
    return add_up_losses(trainer, pass, cut, tab);
}

stc_result stc_result_of(const stc_trainer *trainer, const stc_loss_accumulator *tab) {
    stc_result result = {.step = trainer->step.number,
                         .skipped = true,
                         .loss_scale = trainer->loss_scale,
                         .terms = tab->terms.items,
                         .term_count = tab->used,
                         .model_flops = tab->flops};
    for (int i = 0; i < tab->used; i++) {
        if (result.terms[i].count) {
            result.loss += result.terms[i].sum / (double)result.terms[i].count;
            result.skipped = false;
        }
    }
    return result;
}

stc_status stc_trainer_evaluate(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    stc_batch_split cut;
    stc_pass *pass = NULL;
    STC_TRY(stc_find_pass(trainer, STC_EVALUATE, batch, STC_TO_RUN, &cut, &pass));
    trainer->evaluation = (stc_loss_accumulator){.terms = trainer->evaluation.terms};
    stc_count_terms(&trainer->evaluation, &cut, batch);
    STC_TRY(stc_score(trainer, pass, &cut, batch, NULL, &trainer->evaluation));
    if (out_result)
        *out_result = stc_result_of(trainer, &trainer->evaluation);
    return STC_OK;
}

// ---- Prediction ----

static stc_status check_outputs(const stc_compiled_model *compiled, int64_t rows,
                                const stc_tensor *outputs, int output_count) {
    STC_REQUIRE(output_count == compiled->results.count,
                "the last layer gives %d values, but there are tensors for %d",
                compiled->results.count, output_count);
    for (int i = 0; i < output_count; i++) {
        stc_type type = compiled->results.items[i];
        type.shape[0] = rows;
        STC_REQUIRE(stc_type_is_valid(outputs[i].type) && stc_type_equal(type, outputs[i].type),
                    "result %d is %s, but its tensor is %s", i, stc_type_describe(type).text,
                    stc_type_describe(outputs[i].type).text);
        STC_REQUIRE(outputs[i].data || !stc_type_elements(type),
                    "the tensor for result %d has no data", i);
    }
    return STC_OK;
}

stc_status stc_trainer_predict(stc_trainer *trainer, stc_batch batch, const stc_tensor *outputs,
                               int output_count) {
    stc_batch_split cut;
    stc_pass *pass = NULL;
    STC_TRY(stc_find_pass(trainer, STC_PREDICT, batch, STC_TO_RUN, &cut, &pass));
    stc_status status = STC_OK;
    for (int last = 0; !status && last < 2; last++)
        status = check_outputs(cut.compiled_models[last], cut.rows, outputs, output_count);
    STC_TRY(stc_share_status(trainer, status));
    STC_TRY(run_pass(trainer, pass, &cut, batch, outputs, NULL));

    int replicas = trainer->options.replicas;
    int last = stc_rank_of_layer(&trainer->placement.storage, pass->signature->layer_count - 1);
    for (int i = 0; i < output_count; i++) {
        int64_t row_bytes = stc_type_bytes(outputs[i].type) / cut.rows;
        for (int j = 0; row_bytes && j < cut.count; j++)
            STC_TRY(stc_workers_broadcast(
                trainer->workers, "a prediction", last * replicas + j % replicas,
                (char *)outputs[i].data + pass->parts[j].first_row * row_bytes,
                pass->parts[j].compiled->rows * row_bytes));
    }
    return STC_OK;
}
