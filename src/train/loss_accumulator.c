#include "train/loss_accumulator.h"

#include <stagecoach/random.h>

#include "model/batch/batch.h"
#include "ops/update/grad_norm.h"
#include "program/scalars.h"

#include <math.h>
#include <string.h>

static stc_status reserve_targets(stc_loss_accumulator *loss,
                                  const stc_model_signature *signature) {
    while (loss->targets.count < signature->terms.count)
        if (!STC_PUSH(&loss->heap, &loss->targets, 0))
            return stc_out_of_memory();
    return STC_OK;
}

static stc_term_sums *sums_for(stc_loss_accumulator *loss, const stc_term *term) {
    return term->is_metric ? &loss->metrics : &loss->terms;
}

stc_status stc_loss_reserve(stc_loss_accumulator *loss, const stc_model_signature *signature) {
    for (int i = 0; i < signature->terms.count; i++) {
        stc_term_sums *sums = sums_for(loss, &signature->terms.items[i]);
        if (!STC_PUSH(&loss->heap, &sums->list, (stc_loss_term){0}))
            return stc_out_of_memory();
    }
    return reserve_targets(loss, signature);
}

void stc_loss_clear(stc_loss_accumulator *loss) {
    stc_heap_clear(&loss->heap);
    *loss = (stc_loss_accumulator){0};
}

void stc_loss_reset(stc_loss_accumulator *loss) {
    loss->terms.used = loss->metrics.used = 0;
    loss->flops = 0;
}

static stc_loss_term *total_of(stc_loss_accumulator *loss, const stc_term *term) {
    stc_term_sums *sums = sums_for(loss, term);
    int i = 0;
    while (i < sums->used && strcmp(sums->list.items[i].name, term->name) != 0)
        i++;
    if (i == sums->used)
        sums->list.items[sums->used++] = (stc_loss_term){.name = term->name};
    return &sums->list.items[i];
}

stc_status stc_loss_new_targets(stc_loss_accumulator *loss, const stc_model_signature *signature,
                                stc_target_counts *out_targets) {
    STC_TRY(reserve_targets(loss, signature));
    *out_targets = (stc_target_counts){.items = loss->targets.items};
    for (int i = 0; i < signature->terms.count; i++)
        if (signature->terms.items[i].divisor == STC_PER_TARGET)
            out_targets->items[out_targets->count++] = 0;
    return STC_OK;
}

void stc_loss_count_targets(stc_replica_rows rows, stc_batch batch, stc_target_counts targets) {
    const stc_model_signature *signature = &rows.split->full->signature;
    for (int i = 0; i < signature->terms.count; i++) {
        if (signature->terms.items[i].divisor != STC_PER_TARGET)
            continue;
        const stc_batch_tensor *tensor = stc_batch_find(batch, signature->terms.items[i].counted);
        *targets.items++ = (uint64_t)(rows.replicas > 1 ? stc_count_targets_in_rows(rows, tensor)
                                                        : stc_batch_count_targets(tensor));
    }
}

// It takes the next of the targets if the term has one.
static int64_t count_of(const stc_term *term, const stc_batch_split *split, stc_batch batch,
                        stc_target_counts *targets) {
    switch (term->divisor) {
    case STC_PER_ROW:
        return split->rows;
    case STC_PER_TARGET:
        return (int64_t)*targets->items++;
    case STC_PER_ELEMENT:
        return stc_type_elements(stc_batch_find(batch, term->counted)->type);
    case STC_PER_STEP:
        break;
    }
    return split->count;
}

uint64_t stc_loss_count(stc_loss_accumulator *loss, const stc_batch_split *split, stc_batch batch,
                        stc_target_counts targets) {
    const stc_model_signature *signature = &split->full->signature;
    uint64_t digest = 0;
    for (int i = 0; i < signature->terms.count; i++) {
        const stc_term *term = &signature->terms.items[i];
        int64_t count = count_of(term, split, batch, &targets);
        digest += (uint64_t)count * stc_random_derive_name(term->is_metric, term->name);
        if (loss)
            total_of(loss, term)->count += count;
    }
    return digest;
}

void stc_loss_write_scales(stc_loss_accumulator *loss, double loss_scale, stc_pass *pass,
                           int replicas) {
    for (int i = 0; i < pass->signature->terms.count; i++) {
        const stc_term *term = &pass->signature->terms.items[i];
        int64_t count = total_of(loss, term)->count;
        for (int replica = 0; replica < replicas; replica++) {
            char *scalars = pass->scalars + replica * pass->scalar_bytes;
            stc_tensor_set(&(stc_tensor){STC_SCALAR(term->dtype), scalars + stc_scale_offset(i)}, 0,
                           count ? loss_scale / (double)count : 0);
            *(uint64_t *)(scalars + stc_inf_mask_offset(pass->signature, i)) =
                count ? stc_inf_mask_of(term->dtype) : 0;
        }
    }
}

// The host must find the step's loss not finite exactly when a device does.
static double read_term(const stc_term *term, void *cell) {
    double value = stc_tensor_get(&(stc_tensor){STC_SCALAR(term->dtype), cell}, 0);
    uint64_t inf_mask = term->is_metric ? 0 : stc_inf_mask_of(term->dtype);
    return stc_found_inf(inf_mask, *(const uint64_t *)cell) ? value * INFINITY : value;
}

static double read_slot(const stc_rank_scalars *scalars, int index, int j) {
    const stc_model_signature *signature = scalars->pass->signature;
    stc_mesh_sizes sizes = stc_storage_mesh(scalars->storage);
    stc_loss_slot slot = scalars->pass->micro_batches[j].compiled->signature.slots.items[index];
    int64_t offset = stc_loss_offset(signature, scalars->pass->key.rounds, j / sizes.dp, index);
    double sum = 0;
    for (int cp = 0; cp < (slot.summed_along & STC_ALONG_CP ? sizes.cp : 1); cp++)
        for (int tp = 0; tp < (slot.summed_along & STC_ALONG_TP ? sizes.tp : 1); tp++)
            sum += read_term(&signature->terms.items[slot.term],
                             stc_scalars_of_layer(scalars, slot.layer, j, cp, tp) + offset);
    return sum;
}

// In the order of the data and then of the layers, so that the layout cannot change the sums.
void stc_loss_add(stc_loss_accumulator *loss, const stc_rank_scalars *scalars,
                  int64_t micro_batches) {
    const stc_model_signature *signature = scalars->pass->signature;
    for (int j = 0; j < micro_batches; j++) {
        loss->flops += stc_micro_batch_flops(scalars->pass->micro_batches[j]);
        for (int i = 0; i < signature->slots.count; i++) {
            const stc_term *term = &signature->terms.items[signature->slots.items[i].term];
            total_of(loss, term)->sum += read_slot(scalars, i, j);
        }
    }
}

stc_result stc_loss_result(const stc_loss_accumulator *loss) {
    stc_result result = {.skipped = true,
                         .terms = loss->terms.list.items,
                         .term_count = loss->terms.used,
                         .model_flops = loss->flops,
                         .metrics = loss->metrics.list.items,
                         .metric_count = loss->metrics.used};
    for (int i = 0; i < result.term_count; i++) {
        if (result.terms[i].count) {
            result.loss += result.terms[i].sum / (double)result.terms[i].count;
            result.skipped = false;
        }
    }
    return result;
}
