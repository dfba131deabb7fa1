// The reference of a run is the model that it started from. A fresh run scores with its own
// trainer, and a resumed one has the scores in its step. For any that it lacks, as when it is made
// longer, it opens the starting model again, and closes that before it loads the step's weights.
#include "cli/commands/train/training.h"
#include "cli/output/console.h"

// Fresh weights follow from the seed.
static uint64_t digest_of_start(const engine *e, const settings *s, uint64_t model) {
    return engine_is_fresh(e) ? stc_random_derive(model, (uint64_t)s->seed) : model;
}

typedef struct start {
    engine engine;
    settings settings;
    uint64_t expected;
} start;

static stc_status check_start(void *context) {
    const start *opened = context;
    uint64_t model = 0;
    STC_TRY(fingerprint_source(&opened->engine, &opened->settings, &model));
    if (digest_of_start(&opened->engine, &opened->settings, model) == opened->expected)
        return STC_OK;
    return stc_fail(STC_INVALID, "--model %s%s is no longer that model; name one that is",
                    opened->settings.model,
                    engine_is_fresh(&opened->engine) ? " with this --seed" : "");
}

static stc_status score_with_start(const training *t, start *opened) {
    settings *s = &opened->settings;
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
    STC_TRY(references_read(&t->references, &t->engine, stc_saved_attachments(t->resumed.saved)));
    if (!references_are_missing(&t->references, s))
        return STC_OK;
    start opened = {{.world = t->engine.world}, *s, t->fingerprints.reference};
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
    if (t->resumed.saved)
        return resume(t);
    t->fingerprints.reference = digest_of_start(&t->engine, s, t->fingerprints.model);
    return STC_OK;
}
