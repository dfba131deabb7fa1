// When a run works out the fingerprints of its model and its data. Only rank 0 does.
#include "cli/commands/train/training.h"
#include "cli/inputs/source.h"
#include "cli/output/console.h"

// ---- The model ----

// Of the source as it lies, which --dropout, LoRA or added tokens make another than the engine's.
stc_status fingerprint_source(const engine *e, const settings *s, uint64_t *out_digest) {
    const stc_language_model *opened = &e->language_model;
    if (!GIVEN(s, dropout) && !e->added_tokens && !opened->lora_rank)
        return fingerprint_model(opened, out_digest);
    bool is_a_folder = opened->file && !opened->adapter_folder.text[0];
    return task_fingerprint_source(e->world, s, is_a_folder ? opened->folder.text : s->model,
                                   opened->saved, NULL, out_digest);
}

static stc_status fingerprint_own_source(void *context) {
    training *t = context;
    return fingerprint_source(&t->engine, t->settings, &t->fingerprints.model);
}

stc_status training_fingerprint_model(training *t) {
    bool is_needed = !t->resumed.saved && settings_save_steps(t->settings);
    return stc_group_run_on_rank_0(t->engine.world, "fingerprinting the model",
                                   is_needed ? fingerprint_own_source : NULL, t);
}

// ---- The data ----

void training_begin_fingerprints(training *t) {
    if (stc_group_rank(t->engine.world) != 0 ||
        (!t->resumed.saved && !settings_save_steps(t->settings)))
        return;
    if (!t->fingerprints.data) // ranks have worked it out to compare their data
        fingerprint_begin_data(&t->data_digest, t->data, false);
    if (!t->resumed.saved && stc_dataset_describe(t->data).time_digest)
        fingerprint_begin_data(&t->digest_of_all, t->data, true);
}

static stc_status await_data_digest(void *context) {
    training *t = context;
    fingerprints *prints = &t->fingerprints;
    STC_TRY(stc_status_wrap(fingerprint_await_data(&t->data_digest), "--data"));
    if (!prints->data)
        prints->data = t->data_digest.value;
    prints->data_tokens = stc_dataset_describe(t->data).tokens;
    prints->data_times = stc_dataset_describe(t->data).time_digest;
    if (!prints->all_data)
        prints->all_data = t->digest_of_all.value;
    if (!t->held_out.dataset || prints->val_data)
        return STC_OK;
    return stc_status_wrap(stc_dataset_fingerprint(t->held_out.dataset, &prints->val_data),
                           "--val-data");
}

// Large data is read whole only while the run goes on, or where its sample is the same but its
// files were written since: they may be a copy, or have been edited.
static stc_status resume_fingerprints(void *context) {
    training *t = context;
    fingerprints before = t->resumed.metadata.fingerprints, *now = &t->fingerprints;
    STC_TRY(await_data_digest(t));
    bool has_other_val_data =
        before.val_data
            ? before.val_data != now->val_data
            : t->settings->val_split > 0 ||
                  metadata_differ(&t->resumed.metadata, OPTION_OF(val_data), t->settings);
    now->data_since = before.data != now->data ? t->state->first_step : before.data_since;
    now->val_since = has_other_val_data ? t->state->first_step : before.val_since;
    if (!now->data_times)
        return STC_OK;
    bool seems_the_same = before.all_data && before.data == now->data;
    if (seems_the_same && before.data_times == now->data_times) {
        now->all_data = before.all_data;
        return STC_OK;
    }
    fingerprint_begin_data(&t->digest_of_all, t->data, true);
    if (!seems_the_same)
        return STC_OK;
    console_note("--data has been written since the step was saved, so all of it is compared");
    STC_TRY(stc_status_wrap(fingerprint_await_data(&t->digest_of_all), "--data"));
    now->all_data = t->digest_of_all.value;
    return STC_OK;
}

stc_status training_await_fingerprints(training *t) {
    return stc_group_run_on_rank_0(t->engine.world, "fingerprinting the data", await_data_digest,
                                   t);
}

stc_status training_resume_fingerprints(training *t) {
    return stc_group_run_on_rank_0(t->engine.world, "fingerprinting the data", resume_fingerprints,
                                   t);
}
