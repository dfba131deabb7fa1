#include "cli/options/resumed_options.h"

#include "cli/options/schedule_choice.h"
#include "cli/options/values.h"
#include "cli/output/escape.h"
#include "cli/output/paths.h"

#include <string.h>

// ---- Paths ----

static bool names_a_file(const option *of, const char *text) {
    for (int index = 0; of->known_word_at && of->known_word_at(index); index++)
        if (strcmp(of->known_word_at(index), text) == 0)
            return false;
    return of->path != PATH_NONE;
}

static const char *without_dots(const char *path) {
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    return path;
}

// What follows `folder` in `path`, as the two are spelled. NULL if it does not lie within.
static const char *part_within(const char *folder, const char *path) {
    folder = without_dots(folder);
    path = without_dots(path);
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/')
        length--;
    return length && strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1
                                                                               : NULL;
}

// Where a path of the saved run leads now. A run that was moved or copied takes along what lay in
// its folder, and a project that was, all that its relative paths led to. So a copy never writes
// into its original. What is only read is also looked for in the other places.
static stc_status anchor(const settings *s, const checkpoint_metadata *metadata, const char *typed,
                         bool is_read, stc_path *out_path) {
    stc_path old_out =
        escape_restore_bytes(json_string_value(metadata_value(metadata, OPTION_OF(out))));
    stc_path old_directory = escape_restore_bytes(metadata->directory);
    const char *inner = part_within(old_out.text, typed);
    bool is_elsewhere = typed[0] != '/' && stc_path_look(old_directory.text) == STC_PATH_FOLDER &&
                        !stc_path_is_same_place(old_directory.text, ".");
    bool came_along = old_out.text[0] != '/' && stc_path_is_same_place(old_out.text, s->out);
    const char *there = is_elsewhere ? old_directory.text : "";

    const struct {
        const char *folder, *name;
    } places[] = {
        {s->out, inner}, {came_along ? "" : there, typed}, {came_along ? there : "", typed}};
    int likeliest = inner ? 0 : 1;
    for (int index = likeliest; index < STC_COUNT(places) && is_read; index++) {
        STC_TRY(stc_path_join(places[index].folder, places[index].name, out_path));
        if (stc_path_look(out_path->text) != STC_PATH_MISSING)
            return STC_OK;
    }
    return stc_path_join(places[likeliest].folder, places[likeliest].name, out_path);
}

// ---- Taking values ----

static stc_status take_word(settings *s, const option *of, const char *word,
                            const checkpoint_metadata *metadata) {
    stc_path anchored;
    if (names_a_file(of, word)) {
        STC_TRY(anchor(s, metadata, word, of->path == PATH_READ, &anchored));
        word = anchored.text;
    }
    return value_parse_copy(of, word, s);
}

static stc_status take(settings *s, const option *of, const checkpoint_metadata *metadata) {
    json_t *words = value_as_words(of, metadata_value(metadata, of));
    stc_status status = STC_OK;
    for (size_t index = 0; index < json_array_size(words) && !status; index++)
        status = take_word(
            s, of, escape_restore_bytes(json_string_value(json_array_get(words, index))).text,
            metadata);
    json_decref(words);
    return stc_status_wrap(status, "the saved run's options");
}

static bool is_passed_on(const option *of, const checkpoint_metadata *metadata) {
    if (of->on_resume == RESUME_FORGETS || !metadata_value(metadata, of))
        return false;
    return of->on_resume != RESUME_AS_GIVEN || metadata_say_given(metadata, of);
}

// ---- Letting go ----

// For options whose field is zero until it is given or resolved.
#define FORGET(s, field) forget((s), OPTION_OF(field), sizeof(s)->field)

static void forget(settings *s, const option *of, size_t size) {
    ptrdiff_t index = of - option_at(0);
    if (!s->resumed[index])
        return;
    value_release(of, s);
    memset((char *)s + of->offset, 0, size);
    s->given[index] = s->resumed[index] = false;
}

static bool has_schedule_file(const settings *s) {
    return s->schedule && !stc_scheduler_find(s->schedule);
}

static void forget_listed_stages(settings *s) {
    if (s->balance.count)
        FORGET(s, balance);
}

// These two fix the count of pipeline ranks.
static void forget_pipeline_depth(settings *s) {
    forget_listed_stages(s);
    if (!RESUMED(s, schedule) || !has_schedule_file(s))
        return;
    schedule_release(s);
    s->schedule_file = NULL;
    s->scheduler = (stc_scheduler){0};
    FORGET(s, schedule);
}

// `dp` is 0 if it is not known yet. Sharding spans the replicas' cp ranks too.
static void forget_unfit_sharding(settings *s, int64_t dp) {
    int64_t replicas = dp * (s->cp ? s->cp : 1);
    bool fits =
        s->shard_size ? replicas && replicas % s->shard_size == 0 : GIVEN(s, shard) || replicas > 1;
    if (fits || TYPED(s, shard_size))
        return;
    FORGET(s, shard);
    if (!s->shard)
        FORGET(s, shard_size);
}

#define RETYPED(field) (TYPED(s, field) && metadata_differ(metadata, OPTION_OF(field), s))

// A share stands for the count that it came to then, however long the run is now.
static void keep_count_of_warm_up(settings *s, const checkpoint_metadata *metadata) {
    const option *of = OPTION_OF(warmup_steps);
    json_t *typed = value_as_json(of, s);
    if (s->warmup_steps.percent > 0 &&
        json_equal(typed, json_object_get(metadata->config.options, value_key(of).text))) {
        s->warmup_steps = (step_count){.count = json_integer_value(metadata_value(metadata, of))};
        s->resumed[of - option_at(0)] = true;
    }
    json_decref(typed);
}

static void yield_to_typed_options(settings *s, const checkpoint_metadata *metadata) {
    if (TYPED(s, epochs))
        FORGET(s, steps);
    if (TYPED(s, val_split) && s->val_split > 0)
        FORGET(s, val_data);
    if (RETYPED(val_split) && !settings_hold_out(s))
        FORGET(s, eval_every);
    if (TYPED(s, val_data))
        FORGET(s, val_split);
    if (RETYPED(schedule))
        FORGET(s, chunks);
    if (RETYPED(schedule) || RETYPED(chunks))
        forget_listed_stages(s);
    if (RETYPED(pp))
        forget_pipeline_depth(s);
    if ((TYPED(s, schedule) && has_schedule_file(s)) || (TYPED(s, balance) && s->balance.count))
        FORGET(s, pp);
    if (RETYPED(shard))
        FORGET(s, shard_size);

    // Repeating a default's value must not turn balanced micro-batches into rows in order.
    const option *rows = OPTION_OF(micro_batch_size);
    if (TYPED(s, micro_batch_size) && !metadata_differ(metadata, rows, s)) {
        s->resumed[rows - option_at(0)] = true;
        s->given[rows - option_at(0)] = metadata_say_given(metadata, rows);
    }

    // With one replica, the planner had no sharding to choose.
    bool had_replicas = json_integer_value(metadata_value(metadata, OPTION_OF(dp))) > 1 ||
                        json_integer_value(metadata_value(metadata, OPTION_OF(cp))) > 1;
    forget_unfit_sharding(s, had_replicas || GIVEN(s, shard) ? s->dp : 0);
}

stc_status resumed_options_take(settings *s, int mask, const checkpoint_metadata *metadata) {
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        bool applies = each->commands & FOR_TRAIN && each->commands & mask;
        if (!applies || s->given[index] || !is_passed_on(each, metadata))
            continue;
        STC_TRY(take(s, each, metadata));
        s->resumed[index] = true;
        s->given[index] = metadata_say_given(metadata, each);
    }
    keep_count_of_warm_up(s, metadata);
    yield_to_typed_options(s, metadata);
    return STC_OK;
}

stc_status resumed_options_take_from_run(settings *s) {
    if (!s->out)
        return stc_fail(STC_INVALID, "--resume needs to know which run; add --out FOLDER");
    stc_path folder;
    stc_saved *newest = NULL;
    STC_TRY(stc_path_join(s->out, STC_CHECKPOINTS_NAME, &folder));
    if (stc_path_look(folder.text) != STC_PATH_FOLDER)
        return STC_OK;
    stc_status status =
        stc_saved_find(folder.text, &(stc_find_options){.unchecked = true}, &newest);
    if (!newest) // the run's own search tells of damage in full
        return stc_status_ignore(status, STC_DAMAGED);
    checkpoint_metadata metadata;
    status = metadata_read(newest, &metadata);
    if (!status)
        status = resumed_options_take(s, FOR_TRAIN, &metadata);
    metadata_release(&metadata);
    stc_saved_close(newest);
    return status;
}

// The greatest divisor of `degree` that divides `ranks`. Any divisor suits the model as well.
static int64_t common_divisor(int64_t degree, int64_t ranks) {
    return ranks ? common_divisor(ranks, degree % ranks) : degree;
}

// They shrink only as far as the ranks and the typed axes require.
static void fit_tp_and_cp(settings *s, int64_t ranks) {
    int64_t depth = RESUMED(s, pp) ? 0 : schedule_ranks(s);
    int64_t typed = (depth ? depth : 1) * (TYPED(s, dp) ? s->dp : 1) * (TYPED(s, tp) ? s->tp : 1) *
                    (TYPED(s, cp) ? s->cp : 1);
    if (ranks % typed)
        return;
    int64_t left = ranks / typed;
    if (RESUMED(s, tp)) {
        s->tp = common_divisor(s->tp, left);
        left /= s->tp;
    }
    if (RESUMED(s, cp))
        s->cp = common_divisor(s->cp, left);
}

static void fit_pp_and_dp(settings *s, int64_t ranks) {
    int64_t depth = schedule_ranks(s);
    if (!s->dp || depth * s->dp == ranks)
        return;
    if (ranks % s->dp || !RESUMED(s, pp))
        FORGET(s, dp);
    if (RESUMED(s, pp) && (s->dp || ranks % depth)) {
        FORGET(s, pp);
        forget_pipeline_depth(s);
        depth = 0;
    }
    if (!s->dp)
        forget_unfit_sharding(s, depth ? ranks / depth : 0);
}

void resumed_options_fit_to_ranks(settings *s, int ranks) {
    int64_t cp = s->cp;
    fit_tp_and_cp(s, ranks);
    if (ranks % settings_tp_times_cp(s) == 0)
        fit_pp_and_dp(s, ranks / settings_tp_times_cp(s));
    if (s->cp != cp && s->dp)
        forget_unfit_sharding(s, s->dp);
}
