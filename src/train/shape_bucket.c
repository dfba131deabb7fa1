#include "train/shape_bucket.h"

#include "base/integer.h"
#include "base/memory.h"
#include "model/batch.h"
#include "model/index_range.h"
#include "pipe/schedule/schedule.h"
#include "program/scalars.h"

#include <inttypes.h>

void stc_shape_bucket_destroy(stc_shape_bucket *family) {
    if (!family)
        return;
    for (int i = 0; i < family->pass_count; i++)
        stc_program_clear(&family->passes[i].program);
    stc_heap_clear(&family->heap);
    stc_free(family);
}

void stc_catalog_forget_plans(stc_catalog *catalog) {
    for (int i = 0; i < catalog->families.count; i++)
        stc_shape_bucket_destroy(catalog->families.items[i]);
    catalog->families.count = 0;
}

void stc_catalog_clear(stc_catalog *catalog) {
    stc_catalog_forget_plans(catalog);
    for (int i = 0; i < catalog->compiled_models.count; i++)
        stc_compiled_model_destroy(catalog->compiled_models.items[i]);
    stc_heap_clear(&catalog->heap);
    *catalog = (stc_catalog){0};
}

static stc_status find_compiled(stc_catalog *catalog, const stc_compiled_model_key *key,
                                const stc_compiled_model **out_compiled) {
    for (int i = 0; i < catalog->compiled_models.count; i++) {
        *out_compiled = catalog->compiled_models.items[i];
        if (stc_compiled_model_matches(*out_compiled, key))
            return STC_OK;
    }
    stc_compiled_model *compiled = NULL;
    STC_TRY(stc_model_compile(&catalog->options, key, &compiled));
    if (!STC_PUSH(&catalog->heap, &catalog->compiled_models, compiled)) {
        stc_compiled_model_destroy(compiled);
        return stc_out_of_memory();
    }
    *out_compiled = compiled;
    return STC_OK;
}

static stc_status trim_batch(stc_catalog *catalog, const stc_length_buckets *buckets, int length,
                             stc_batch batch, stc_batch *out_batch) {
    catalog->trimmed.count = 0;
    for (int i = 0; i < batch.count; i++)
        if (!STC_PUSH(&catalog->heap, &catalog->trimmed,
                      stc_length_bucket_tensor(buckets, length, batch.tensors[i])))
            return stc_out_of_memory();
    *out_batch = (stc_batch){catalog->trimmed.items, batch.count};
    return STC_OK;
}

static stc_status check_indices(const stc_batch_split *cut, stc_batch batch) {
    for (int64_t j = 0; cut->full->index_ranges.count && j < cut->count; j++) {
        stc_micro_batch part = stc_micro_batch_at(cut, j);
        STC_TRY(stc_check_index_ranges(part.compiled, batch, part.first_row));
    }
    return STC_OK;
}

stc_status stc_catalog_cut(stc_catalog *catalog, stc_compiled_model_key key, bool needs_data,
                           stc_batch_split *out_cut) {
    stc_batch batch = key.batch;
    STC_REQUIRE((unsigned)key.mode <= STC_PREDICT, "%d is not a mode", (int)key.mode);
    STC_TRY(stc_batch_check(batch, needs_data, &out_cut->rows));
    STC_TRY(stc_length_buckets_of(batch, key.mode == STC_PREDICT ? NULL : catalog->row_lengths,
                                  needs_data, &out_cut->buckets));
    int64_t rows = stc_min(catalog->micro_batch_rows, out_cut->rows);
    out_cut->count = stc_divide_up(out_cut->rows, rows);
    for (int i = 0; i < 2 * out_cut->buckets.count; i++) {
        STC_TRY(trim_batch(catalog, &out_cut->buckets, i / 2, batch, &key.batch));
        key.rows = i % 2 ? out_cut->rows - (out_cut->count - 1) * rows : rows;
        STC_TRY(find_compiled(catalog, &key, &out_cut->compiled_models[i]));
    }
    out_cut->full = out_cut->compiled_models[0];
    return needs_data ? check_indices(out_cut, batch) : STC_OK;
}

stc_status stc_count_rounds(const stc_batch_split *cut, int replicas, int *out_rounds) {
    int64_t rounds = stc_divide_up(cut->count, replicas);
    STC_REQUIRE(rounds <= STC_MAX_MICRO_BATCHES,
                "%" PRId64 " rows make %" PRId64
                " micro-batches for each replica, and a step may have %d; use "
                "larger micro-batches",
                cut->rows, rounds, STC_MAX_MICRO_BATCHES);
    *out_rounds = (int)rounds;
    return STC_OK;
}

stc_micro_batch stc_micro_batch_at(const stc_batch_split *cut, int64_t j) {
    int64_t first_row = j * cut->full->rows;
    if (j >= cut->count)
        return (stc_micro_batch){first_row, NULL};
    bool last = j + 1 == cut->count;
    int length =
        stc_length_bucket_choose(&cut->buckets, first_row, cut->compiled_models[last]->rows);
    return (stc_micro_batch){first_row, cut->compiled_models[2 * length + last]};
}

static bool has_member(const stc_shape_bucket *family, const stc_compiled_model *compiled) {
    for (int i = 0; i < family->members.count; i++)
        if (family->members.items[i] == compiled)
            return true;
    return false;
}

static bool runs_cut(const stc_shape_bucket *family, const stc_batch_split *cut) {
    for (int i = 0; i < 2 * cut->buckets.count; i++)
        if (!has_member(family, cut->compiled_models[i]))
            return false;
    return true;
}

static stc_pass *pass_of(const stc_shape_bucket *family, stc_pass_key key) {
    for (int i = 0; i < family->pass_count; i++)
        if (family->passes[i].key.rounds == key.rounds &&
            family->passes[i].key.accumulation == key.accumulation)
            return &family->passes[i];
    return NULL;
}

stc_pass *stc_catalog_find(const stc_catalog *catalog, const stc_batch_split *cut,
                           stc_pass_key key) {
    for (int i = 0; i < catalog->families.count; i++) {
        const stc_shape_bucket *family = catalog->families.items[i];
        if (runs_cut(family, cut))
            return pass_of(family, key);
    }
    return NULL;
}

static stc_shape_bucket **find_alike(const stc_catalog *catalog,
                                     const stc_model_signature *signature) {
    for (int i = 0; i < catalog->families.count; i++)
        if (stc_signature_alike(&catalog->families.items[i]->signature, signature))
            return &catalog->families.items[i];
    return NULL;
}

static void add_member(stc_shape_bucket *family, const stc_compiled_model *compiled) {
    if (!has_member(family, compiled) && STC_PUSH(&family->heap, &family->members, compiled))
        stc_signature_widen(&family->signature, &compiled->signature);
}

static stc_status add_pass(stc_shape_bucket *family, const stc_placement *placement,
                           stc_pass_key key) {
    if (pass_of(family, key))
        return STC_OK;
    int replicas = placement->options.replicas;
    stc_pass *pass = &family->passes[family->pass_count++];
    pass->key = key;
    pass->signature = &family->signature;
    pass->scalar_bytes = stc_scalar_bytes(pass->signature, key.rounds);
    pass->parts = STC_NEW(&family->heap, stc_micro_batch, (int64_t)key.rounds * replicas);
    pass->scalars = STC_NEW(&family->heap, char, pass->scalar_bytes *replicas);
    STC_TRY(stc_heap_status(&family->heap));
    return stc_lower_pass(placement, pass->signature, key.rounds, key.accumulation, &pass->program);
}

static stc_status plan_family(stc_shape_bucket *family, const stc_shape_bucket *old,
                              const stc_placement *placement, const stc_batch_split *cut,
                              stc_pass_key key) {
    STC_TRY(stc_signature_copy(&cut->full->signature, &family->heap, &family->signature));
    for (int i = 0; i < old->members.count; i++)
        add_member(family, old->members.items[i]);
    for (int i = 0; i < 2 * cut->buckets.count; i++)
        add_member(family, cut->compiled_models[i]);
    family->passes = STC_NEW(&family->heap, stc_pass, old->pass_count + 1);
    if (!family->passes)
        return stc_out_of_memory();
    for (int i = 0; i < old->pass_count; i++)
        STC_TRY(add_pass(family, placement, old->passes[i].key));
    return add_pass(family, placement, key);
}

stc_status stc_catalog_propose(const stc_catalog *catalog, const stc_placement *placement,
                               const stc_batch_split *cut, stc_pass_key key,
                               stc_shape_bucket **out_family) {
    for (int i = 1; i < 2 * cut->buckets.count; i++)
        STC_REQUIRE(stc_signature_alike(&cut->full->signature, &cut->compiled_models[i]->signature),
                    "the layers use or pass on different things for micro-batches of %" PRId64
                    " and of %" PRId64 " rows%s, so one step cannot have both",
                    cut->full->rows, cut->compiled_models[i]->rows,
                    i > 1 ? " that are cut short" : "");
    stc_shape_bucket *family = stc_allocate(1, sizeof *family);
    if (!family)
        return stc_out_of_memory();
    stc_shape_bucket **old = find_alike(catalog, &cut->full->signature);
    stc_status status =
        plan_family(family, old ? *old : &(stc_shape_bucket){0}, placement, cut, key);
    if (status)
        stc_shape_bucket_destroy(family);
    else
        *out_family = family;
    return status;
}

stc_status stc_catalog_adopt(stc_catalog *catalog, stc_shape_bucket *family) {
    stc_shape_bucket **old = find_alike(catalog, &family->signature);
    if (old) {
        stc_shape_bucket_destroy(*old);
        *old = family;
    } else if (!STC_PUSH(&catalog->heap, &catalog->families, family)) {
        stc_shape_bucket_destroy(family);
        return stc_out_of_memory();
    }
    return STC_OK;
}
