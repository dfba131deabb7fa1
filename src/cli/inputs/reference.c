#include "cli/inputs/reference.h"

#include "cli/inputs/data.h"
#include "cli/inputs/shapes.h"
#include "cli/output/progress.h"

#include <math.h>

static const double seconds_between_pauses = 60;

static const struct {
    const char *flag, *label, *file;
} names[] = {{"--data", "reference", "reference_scores.bin"},
             {"--val-data", "reference for --val-data", "val_reference_scores.bin"}};

bool references_are_needed(const engine *e) {
    return stc_needs_reference(e->language_model.task->format);
}

stc_status references_open(references *r, const engine *e, stc_dataset *data,
                           stc_dataset *held_out) {
    if (!references_are_needed(e))
        return STC_OK;
    *r = (references){.datasets = {data, held_out}};
    for (int set = 0; set < STC_COUNT(names) && r->datasets[set]; set++)
        STC_TRY(
            stc_group_settle(e->world, stc_reference_create(r->datasets[set], &r->scores[set])));
    return STC_OK;
}

void references_close(references *r) {
    for (int set = 0; set < STC_COUNT(names); set++)
        stc_reference_destroy(r->scores[set]);
    *r = (references){0};
}

int64_t references_bytes(const engine *e) {
    return references_are_needed(e) ? 2 * e->data_rows * (int64_t)sizeof(float) : 0;
}

// ---- Scoring ----

// A training batch runs on into the next epoch, and one that is evaluated does not.
static int64_t batch_rows_of(const stc_dataset *data, const settings *s, bool held_out) {
    int64_t rows = stc_dataset_describe(data).rows;
    return (held_out || s->only_scores) && rows < s->batch_size ? rows : s->batch_size;
}

static stc_batch example_of(stc_dataset *data, const settings *s, bool held_out) {
    return stc_dataset_example(data, batch_rows_of(data, s, held_out));
}

stc_status references_prepare(const engine *e, const settings *s, stc_dataset *held_out) {
    batch_shapes storage;
    if (!references_are_needed(e))
        return STC_OK;
    STC_TRY(stc_reference_prepare(e->trainer, shapes_example(e, s, s->batch_size, &storage)));
    return held_out ? stc_reference_prepare(e->trainer, example_of(held_out, s, true)) : STC_OK;
}

static stc_scoring scoring_of(const references *r, int set, const settings *s) {
    return (stc_scoring){.batch_rows = batch_rows_of(r->datasets[set], s, set > 0),
                         .batches = set ? 0 : r->batches};
}

static int64_t count_missing(const references *r, int set, const settings *s) {
    if (!r->scores[set])
        return 0;
    stc_scoring scoring = scoring_of(r, set, s);
    return stc_reference_missing(r->scores[set], &scoring);
}

bool references_are_missing(const references *r, const settings *s) {
    return count_missing(r, 0, s) || count_missing(r, 1, s);
}

static void show_batch(void *shown, int64_t done, int64_t total) {
    (void)done, (void)total;
    progress_count(shown);
}

static stc_status score_set(const references *r, int set, const engine *e, const settings *s) {
    progress shown = progress_start(names[set].label, NULL, 0, count_missing(r, set, s));
    stc_scoring scoring = scoring_of(r, set, s);
    scoring.world = e->world;
    scoring.progress = show_batch;
    scoring.context = &shown;
    for (bool has_more = shown.total > 0; has_more;) {
        if (r->on_pause)
            scoring.deadline = fmin(r->deadline, stc_clock_seconds() + seconds_between_pauses);
        STC_TRY(
            stc_status_wrap(stc_reference_score(r->scores[set], e->trainer, &scoring, &has_more),
                            "%s", names[set].flag));
        if (r->on_pause)
            STC_TRY(r->on_pause(r->context));
    }
    return STC_OK;
}

// A signal ends the command at once, so it needs no request.
stc_status references_score(const references *r, const engine *e, const settings *s) {
    for (int set = 0; set < STC_COUNT(names) && r->scores[set]; set++)
        STC_TRY(score_set(r, set, e, s));
    return STC_OK;
}

stc_status references_start_and_score(const references *r, engine *e, settings *s,
                                      stc_mode purpose) {
    data_adopt(e, s, r->datasets[0]);
    data_adopt_held_out(e, r->datasets[1]);
    STC_TRY(engine_start(e, s, purpose, example_of(r->datasets[0], s, false)));
    return references_score(r, e, s);
}

// ---- Files ----

stc_status references_write(const references *r, const char *folder, const char *prefix) {
    for (int set = 0; set < STC_COUNT(names) && r->scores[set]; set++) {
        stc_path path;
        STC_TRY(stc_path_format(&path, "%s/%s%s", folder, prefix, names[set].file));
        STC_TRY(stc_reference_write(r->scores[set], path.text));
    }
    return STC_OK;
}

stc_status references_read(const references *r, const engine *e, const char *folder,
                           const char *prefix) {
    for (int set = 0; set < STC_COUNT(names) && r->scores[set]; set++) {
        stc_path path;
        STC_TRY(stc_path_format(&path, "%s/%s%s", folder, prefix, names[set].file));
        STC_TRY(stc_group_settle(e->world, stc_reference_read(r->scores[set], path.text)));
    }
    return STC_OK;
}
