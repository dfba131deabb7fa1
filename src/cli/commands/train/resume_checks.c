#include "cli/commands/train/resume_checks.h"

#include "cli/inputs/chat_template.h"
#include "cli/inputs/source.h"
#include "cli/options/allowed_changes.h"
#include "cli/options/values.h"
#include "cli/output/console.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// ---- Changes ----

// An option's value in words, with room for a remark on its contents.
typedef struct side {
    char text[3 * sizeof(stc_short_text)];
} side;

static side format_side(const option *of, const json_t *value, const char *remark) {
    side formatted;
    snprintf(formatted.text, sizeof formatted.text, "%s%s", value_format(of, value).text, remark);
    return formatted;
}

// The remarks tell the two apart where the names do not.
static stc_status check_change(const resumption *r, const settings *s, const option *of,
                               const char *remark_before, const char *remark_now) {
    json_t *value = value_as_json(of, s);
    side before = format_side(of, metadata_value(&r->metadata, of), remark_before);
    side now = format_side(of, value, remark_now);
    json_decref(value);
    STC_TRY(stc_run_check_change(r->run, of->name, before.text, now.text));
    console_note("changed --%s from %s to %s", of->name, before.text, now.text);
    return STC_OK;
}

static stc_short_text format_digest(uint64_t digest) {
    stc_short_text remark;
    snprintf(remark.text, sizeof remark.text, " (fingerprint %016" PRIx64 ")", digest);
    return remark;
}

static stc_status check_options(const resumption *r, const settings *s) {
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (option_is_fixed_on_resume(each) && !each->by_content &&
            metadata_differ(&r->metadata, each, s))
            STC_TRY(check_change(r, s, each, "", ""));
    }
    return STC_OK;
}

// ---- The task ----

// A step from before there were tasks ran its model's own.
static stc_status find_saved_task(const resumption *r, const settings *s, const char **out_name) {
    *out_name = json_string_value(metadata_value(&r->metadata, OPTION_OF(task)));
    if (*out_name)
        return STC_OK;
    stc_language_model model = {0};
    stc_language_model_options options = {
        .saved = r->saved, .without_weights = true, .base = s->base_model, .unchecked_base = true};
    STC_TRY(stc_language_model_open(stc_saved_path(r->saved), &options, &model));
    *out_name = model.task->name;
    stc_language_model_close(&model);
    return STC_OK;
}

// Another task has another loss and other rows, and mostly other parameters.
static stc_status check_task(const resumption *r, const settings *s) {
    const char *before = NULL;
    if (!TYPED(s, task))
        return STC_OK;
    STC_TRY(find_saved_task(r, s, &before));
    if (strcmp(before, s->task) == 0)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "the saved run has --task %s, which --resume cannot change to %s; start a new "
                    "run, with this one's model/ as its --model",
                    before, s->task);
}

// ---- The model and the tokenizer ----

// The step has both. A source that is named again is read only if that costs no download, and so
// may well be gone.
static bool must_be_read(const resumption *r, const settings *s, const option *of,
                         const char *name) {
    bool typed = option_was_given(s, of->offset) && !option_was_resumed(s, of->offset);
    return typed && (source_is_at_hand(name) || metadata_differ(&r->metadata, of, s));
}

typedef struct comparison {
    const resumption *resumption;
    const settings *settings;
    stc_group *world;
    uint64_t digest;
} comparison;

static stc_status compare_model(void *context) {
    comparison *asked = context;
    const resumption *r = asked->resumption;
    const settings *s = asked->settings;
    const option *of = OPTION_OF(model);
    if (stc_hub_is_name(s->model) && !allowed_changes_include(s, of))
        return check_change(r, s, of, "", "");
    STC_TRY(task_fingerprint_source(asked->world, s, s->model, NULL, r->saved, &asked->digest));
    uint64_t before = r->metadata.fingerprints.model;
    if (asked->digest == before)
        return STC_OK;
    return check_change(r, s, of, format_digest(before).text, format_digest(asked->digest).text);
}

stc_status resume_check_model(const resumption *r, const settings *s, engine *e,
                              uint64_t *model_digest) {
    if (!r->saved)
        return STC_OK;
    STC_TRY(stc_group_settle(e->world, check_task(r, s)));
    STC_TRY(stc_group_settle(e->world, check_options(r, s)));
    comparison model = {r, s, e->world, r->metadata.fingerprints.model};
    bool compares = must_be_read(r, s, OPTION_OF(model), s->model);
    STC_TRY(stc_group_run_on_rank_0(e->world, "comparing the model",
                                    compares ? compare_model : NULL, &model));
    *model_digest = model.digest;

    e->resumed = (engine_resumed){
        .step = r->saved,
        .other_model = model.digest != r->metadata.fingerprints.model,
        .named_tokenizer = must_be_read(r, s, OPTION_OF(tokenizer), s->tokenizer),
        .named_template = must_be_read(r, s, OPTION_OF(chat_template), s->chat_template),
        .other_optimizer = metadata_differ(&r->metadata, OPTION_OF(optimizer), s),
    };
    return stc_group_any(e->world, "a comparison of the model", &e->resumed.other_model);
}

static stc_status compare_tokenizer(const resumption *r, const settings *s, const engine *e) {
    stc_tokenizer *saved = NULL;
    if (source_has_a_tokenizer(stc_saved_attachments(r->saved)))
        STC_TRY(stc_tokenizer_open(stc_saved_attachments(r->saved), &saved));
    uint64_t before = saved ? stc_tokenizer_digest(saved) : 0;
    uint64_t now = stc_tokenizer_digest(e->tokenizer);
    stc_tokenizer_destroy(saved);
    if (before == now)
        return STC_OK;
    return check_change(r, s, OPTION_OF(tokenizer), before ? format_digest(before).text : "",
                        format_digest(now).text);
}

// A name counts as that, and a file by its content.
static stc_status compare_template(const resumption *r, const settings *s, engine *e) {
    const option *of = OPTION_OF(chat_template);
    if (!chat_template_is_file(s)) {
        e->resumed.other_template = metadata_differ(&r->metadata, of, s);
        return e->resumed.other_template ? check_change(r, s, of, "", "") : STC_OK;
    }
    if (!e->resumed.named_template)
        return STC_OK;
    stc_tokenizer *saved = NULL;
    if (source_has_a_tokenizer(stc_saved_attachments(r->saved)))
        STC_TRY(stc_tokenizer_open(stc_saved_attachments(r->saved), &saved));
    uint64_t before = chat_template_digest(saved), now = chat_template_digest(e->tokenizer);
    stc_tokenizer_destroy(saved);
    e->resumed.other_template = before != now;
    if (before == now)
        return STC_OK;
    return check_change(r, s, of, before ? format_digest(before).text : "",
                        format_digest(now).text);
}

stc_status resume_check_tokenizer(const resumption *r, const settings *s, engine *e) {
    if (!r->saved)
        return STC_OK;
    STC_TRY(stc_group_settle(e->world, compare_template(r, s, e)));
    return stc_group_settle(e->world,
                            e->resumed.named_tokenizer ? compare_tokenizer(r, s, e) : STC_OK);
}

// ---- The data ----

static stc_short_text format_contents(fingerprints prints, const char *addition) {
    stc_short_text remark;
    snprintf(remark.text, sizeof remark.text, " (%.40s, fingerprint %016" PRIx64 "%s)",
             stc_format_amount(prints.data_tokens, "token").text,
             prints.all_data ? prints.all_data : prints.data, addition);
    return remark;
}

// Of large data that was saved before all of it had been read, only the times tell.
static bool cannot_be_compared(fingerprints before, fingerprints now) {
    return !before.all_data && before.data_times && before.data_times != now.data_times;
}

// Each of these changes has been allowed by now.
static bool mixes_otherwise(const resumption *r, const settings *s) {
    return metadata_differ(&r->metadata, OPTION_OF(val_split), s) ||
           metadata_differ(&r->metadata, OPTION_OF(data_weights), s) ||
           (s->val_split > 0 && metadata_differ(&r->metadata, OPTION_OF(seed), s)) ||
           (s->val_split >= 1 && metadata_differ(&r->metadata, OPTION_OF(seq_len), s));
}

// The fingerprint is of tokens, which other options also have a say in.
static bool may_read_data_otherwise(const resumption *r, const settings *s, const engine *e) {
    for (int index = 0; e->ragged && option_at(index); index++)
        if (option_at(index)->shapes_rows && metadata_differ(&r->metadata, option_at(index), s))
            return true;
    return mixes_otherwise(r, s) || (e->ragged && e->resumed.other_template) ||
           (e->resumed.named_tokenizer && allowed_changes_include(s, OPTION_OF(tokenizer)));
}

stc_status resume_check_data(const resumption *r, const settings *s, const engine *e,
                             fingerprints now) {
    if (!r->saved)
        return STC_OK;
    fingerprints before = r->metadata.fingerprints;
    stc_status status = STC_OK;
    bool differs = now.data != before.data || (before.all_data && now.all_data != before.all_data);
    bool may_differ = !differs && cannot_be_compared(before, now);
    if (stc_group_rank(e->world) == 0 && (differs || may_differ) &&
        !may_read_data_otherwise(r, s, e))
        status = check_change(r, s, OPTION_OF(data), format_contents(before, "").text,
                              format_contents(now, may_differ ? ", but written since" : "").text);
    return stc_group_settle(e->world, status);
}

// ---- The whole ----

stc_status resumption_open(resumption *r, const stc_run *run, stc_group *world) {
    *r = (resumption){.run = run, .saved = stc_run_get_state(run)->resumed};
    return stc_group_settle(world, r->saved ? metadata_read(r->saved, &r->metadata) : STC_OK);
}

void resumption_warn(const resumption *r, const settings *s) {
    const struct {
        const option *of;
        bool is_typed;
        int64_t degree;
    } axes[] = {{OPTION_OF(dp), TYPED(s, dp), s->dp},
                {OPTION_OF(tp), TYPED(s, tp), s->tp},
                {OPTION_OF(cp), TYPED(s, cp), s->cp}};
    for (int index = 0; index < STC_COUNT(axes) && r->saved && !s->exact; index++) {
        const option *of = axes[index].of;
        if (!axes[index].is_typed && metadata_differ(&r->metadata, of, s))
            console_warn("the run had --%s %s, but these ranks make it %" PRId64
                         ", which changes the rounding from here on",
                         of->name, value_format(of, metadata_value(&r->metadata, of)).text,
                         axes[index].degree);
    }
}

void resumption_warn_of_packed_rows(const resumption *r, const stc_dataset *data) {
    stc_record_count rows = stc_dataset_describe(data).prepacked;
    if (rows.count && !metadata_value(&r->metadata, OPTION_OF(pack)))
        console_warn("--data has packed rows, first at %s, which the version that saved the run "
                     "read otherwise. Version 0.1 let a row's documents see each other: to go on "
                     "so, remove \"seq_lengths\" and \"position_ids\"; to keep them apart from "
                     "here on, add --allow-change data",
                     rows.first);
}

void resumption_close(resumption *r) {
    metadata_release(&r->metadata);
}
