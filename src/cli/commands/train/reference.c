// The reference of a run is the model that it started from. A fresh run scores with its own
// trainer, and a resumed one has the scores in its step. For any that it lacks, as when it is made
// longer, it opens the starting model again, and closes that before it loads the step's weights.
//
// The pass may be longer than a cluster's job. So until a step has them, the scores are kept in the
// run's folder, where the next start finds them.
#include "cli/commands/train/training.h"
#include "cli/inputs/source.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/escape.h"
#include "cli/output/results.h"

#include <dirent.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEPT_PREFIX ".scores-"

// The rest of --time-limit is for a step and its saves, in case the pass ends just in time.
static const double share_of_time_limit = 0.75;

// ---- What decides the scores ----

static uint64_t mix_option(uint64_t digest, const option *of, const settings *s) {
    json_t *value = value_as_json(of, s);
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    if (!text)
        results_exit_for_no_memory();
    digest = stc_random_derive_name(digest, text);
    free(text);
    json_decref(value);
    return digest;
}

// Options make other models of the same files. Fresh weights follow from the seed, and a new
// adapter adds nothing, whatever its alpha.
static uint64_t digest_of_start(const engine *e, const settings *s, uint64_t model) {
    uint64_t digest = mix_option(model, OPTION_OF(quantize), s);
    if (e->language_model.quantize != STC_STORAGE_DECLARED)
        digest = mix_option(digest, OPTION_OF(freeze), s);
    if (e->language_model.adapter_folder.text[0])
        digest = mix_option(digest, OPTION_OF(lora_alpha), s);
    return engine_is_fresh(e) ? mix_option(digest, OPTION_OF(seed), s) : digest;
}

// ---- Scores that no step has yet ----

static stc_short_text kept_prefix(const training *t) {
    stc_short_text prefix;
    snprintf(prefix.text, sizeof prefix.text, KEPT_PREFIX "%016" PRIx64 "-", t->scores_key);
    return prefix;
}

static stc_status write_kept_scores(void *context) {
    const training *t = context;
    return references_write(&t->references, stc_run_folder(t->run).text, kept_prefix(t).text);
}

static stc_status read_kept_scores(training *t) {
    const settings *s = t->settings;
    t->scores_key = mix_option(t->fingerprints.reference, OPTION_OF(precision), s);
    STC_TRY(stc_group_share(t->engine.world, "the starting model's fingerprint", &t->scores_key,
                            sizeof t->scores_key));
    if (!s->out || !settings_save_steps(s) || !references_are_missing(&t->references, s))
        return STC_OK;
    return references_read(&t->references, &t->engine, s->out, kept_prefix(t).text);
}

void training_remove_kept_scores(const training *t) {
    bool removes = references_are_needed(&t->engine) && stc_group_rank(t->engine.world) == 0;
    DIR *folder = removes ? opendir(stc_run_folder(t->run).text) : NULL;
    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (strncmp(entry->d_name, KEPT_PREFIX, strlen(KEPT_PREFIX)) == 0 &&
            strstr(entry->d_name, "reference_scores.bin"))
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}

static stc_status keep_scores_and_check_time(void *context) {
    training *t = context;
    stc_group *world = t->engine.world;
    bool keeps = settings_save_steps(t->settings);
    if (keeps)
        STC_TRY(stc_group_run_on_rank_0(world, "keeping the scores", write_kept_scores, t));
    bool is_late = stc_clock_seconds() > t->references.deadline;
    STC_TRY(stc_group_any(world, "a check of the time", &is_late));
    if (!is_late || !references_are_missing(&t->references, t->settings))
        return STC_OK;
    t->was_cut_short = keeps;
    return stc_fail(STC_FAILED,
                    "--time-limit ran out before the reference had scored the data, and "
                    "--save-every never keeps nothing; allow saves, or more time");
}

// An earlier start's summary would tell a job script that the run has finished.
static stc_status remove_summary(void *context) {
    const training *t = context;
    stc_path path;
    STC_TRY(stc_path_join(stc_run_folder(t->run).text, "summary.json", &path));
    bool is_gone = stc_path_look(path.text) == STC_PATH_MISSING || unlink(path.text) == 0;
    return is_gone ? STC_OK : stc_file_refusal("remove", path.text);
}

stc_status training_end_before_steps(training *t) {
    STC_TRY(stc_group_run_on_rank_0(t->engine.world, "removing the summary", remove_summary, t));
    console_note("stopped by --time-limit while the reference scored, before step %" PRId64
                 "; its scores so far are kept, and the same command goes on with --out %s",
                 t->state->first_step, stc_run_folder(t->run).text);
    if (!t->settings->json)
        return STC_OK;
    return result_print(
        json_pack("{sb sI}", "finished", false, "steps", (json_int_t)t->state->totals.last.step));
}

// ---- The starting model of a resumed run ----

typedef struct start {
    engine engine;
    settings settings;
    uint64_t expected;
    stc_path anchored_model;
} start;

static stc_status check_start(void *context) {
    const start *opened = context;
    uint64_t model = 0;
    STC_TRY(fingerprint_source(&opened->engine, &opened->settings, &model));
    if (digest_of_start(&opened->engine, &opened->settings, model) == opened->expected)
        return STC_OK;
    const engine *e = &opened->engine;
    return stc_fail(
        STC_INVALID,
        "--model %s is no longer that model, or the run began with another --quantize%s%s; "
        "give what it began with",
        opened->settings.model, e->language_model.adapter_folder.text[0] ? " or --lora-alpha" : "",
        engine_is_fresh(e) ? " or --seed" : "");
}

// A relative path was typed in the directory where the run was saved. In another, one such as
// "sft/model" would pass for a name on the hub.
static stc_status anchor_model(const training *t, start *opened) {
    settings *s = &opened->settings;
    stc_path directory = escape_restore_bytes(t->resumed.metadata.directory);
    if (TYPED(s, model) || source_is_at_hand(s->model) || s->model[0] == '/')
        return STC_OK;
    STC_TRY(stc_path_join(directory.text, s->model, &opened->anchored_model));
    if (stc_path_look(opened->anchored_model.text) != STC_PATH_MISSING)
        s->model = opened->anchored_model.text;
    return STC_OK;
}

static stc_status score_with_start(const training *t, start *opened) {
    settings *s = &opened->settings;
    STC_TRY(stc_group_settle(t->engine.world, anchor_model(t, opened)));
    if (s->base_model && !stc_language_model_is_adapter(s->model)) { // the base has moved
        s->model = s->base_model;
        s->base_model = NULL;
    }
    STC_TRY(engine_open(&opened->engine, s, (stc_language_model_options){0}));
    STC_TRY(stc_group_run_on_rank_0(t->engine.world, "comparing the model", check_start, opened));
    console_note("resume  some rows are new, so %s is loaded again as the reference", s->model);
    return references_start_and_score(&t->references, &opened->engine, s, STC_TRAIN);
}

static stc_status resume(training *t) {
    const settings *s = t->settings;
    t->fingerprints.reference = t->resumed.metadata.fingerprints.reference;
    STC_TRY(
        references_read(&t->references, &t->engine, stc_saved_attachments(t->resumed.saved), ""));
    STC_TRY(read_kept_scores(t));
    if (!references_are_missing(&t->references, s))
        return STC_OK;
    start opened = {{.world = t->engine.world}, *s, .expected = t->fingerprints.reference};
    stc_status status = score_with_start(t, &opened);
    engine_close(&opened.engine);
    return stc_status_wrap(status, "the run goes on to rows that its reference has not scored, so "
                                   "it needs the model that it started from");
}

stc_status training_open_references(training *t) {
    const settings *s = t->settings;
    if (!references_are_needed(&t->engine))
        return STC_OK;
    STC_TRY(references_open(&t->references, &t->engine, t->data, t->held_out.dataset));
    t->references.batches =
        (t->first_row + s->batch_size - 1) / s->batch_size + s->steps - t->state->totals.last.step;
    t->references.on_pause = keep_scores_and_check_time;
    t->references.context = t;
    t->references.deadline =
        s->time_limit > 0 ? s->began + share_of_time_limit * s->time_limit : INFINITY;
    if (t->resumed.saved)
        return resume(t);
    t->fingerprints.reference = digest_of_start(&t->engine, s, t->fingerprints.model);
    return read_kept_scores(t);
}
