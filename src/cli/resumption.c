#include "resumption.h"

#include "console.h"
#include "permissions.h"
#include "source.h"
#include "spelling.h"
#include "team.h"
#include "values.h"

#include <inttypes.h>
#include <stdio.h>

// ---- Changes ----

// An option's value in words, with room for a remark on its contents.
typedef struct side {
    char text[3 * sizeof(phrase)];
} side;

static side spell_side(const option *of, const json_t *value, const char *remark) {
    side spelled;
    snprintf(spelled.text, sizeof spelled.text, "%s%s", value_spell(of, value).text, remark);
    return spelled;
}

// The remarks tell the two apart where the names do not.
static stc_status judge_change(const resumption *r, const settings *s, const option *of,
                               const char *remark_before, const char *remark_now) {
    json_t *value = value_as_json(of, s);
    side before = spell_side(of, notes_value(&r->notes, of), remark_before);
    side now = spell_side(of, value, remark_now);
    json_decref(value);
    if (permissions_allow(s, of)) {
        console_note("changed --%s from %s to %s", of->name, before.text, now.text);
        return STC_OK;
    }
    return stc_fail(STC_INVALID,
                    "cannot resume %s: --%s was %s and is now %s, which would change the result; "
                    "put it back, or add --allow-change %s",
                    s->out, of->name, before.text, now.text, of->name);
}

static phrase spell_digest(uint64_t digest) {
    phrase remark;
    snprintf(remark.text, sizeof remark.text, " (fingerprint %016" PRIx64 ")", digest);
    return remark;
}

static bool is_judged_by_content(const option *of) {
    return of == OPTION_OF(model) || of == OPTION_OF(tokenizer) || of == OPTION_OF(data);
}

static stc_status check_options(const resumption *r, const settings *s) {
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (each->commands & FOR_TRAIN && each->on_resume == RESUME_FIXED &&
            !is_judged_by_content(each) && notes_differ(&r->notes, each, s))
            STC_TRY(judge_change(r, s, each, "", ""));
    }
    return STC_OK;
}

// ---- The model and the tokenizer ----

// The step has both. A source that is named again is read only if that costs no download, and so
// may well be gone.
static bool must_be_read(const resumption *r, const settings *s, const option *of,
                         const char *name) {
    bool typed = option_was_given(s, of->offset) && !option_was_inherited(s, of->offset);
    return typed && (source_is_at_hand(name) || notes_differ(&r->notes, of, s));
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
    if (stc_hub_is_name(s->model) && !permissions_allow(s, of))
        return judge_change(r, s, of, "", "");
    stc_language_model named = {0};
    STC_TRY(source_open_model(asked->world, s->model, (stc_language_model_options){0}, &named));
    stc_status status = fingerprint_model(&named, &asked->digest);
    stc_language_model_close(&named);
    uint64_t before = r->notes.fingerprints.model;
    if (status || asked->digest == before)
        return status;
    return judge_change(r, s, of, spell_digest(before).text, spell_digest(asked->digest).text);
}

stc_status resumption_prepare_job(const resumption *r, const settings *s, job *j,
                                  uint64_t *model_digest) {
    if (!r->saved)
        return STC_OK;
    STC_TRY(team_settle(j->world, check_options(r, s)));
    comparison model = {r, s, j->world, r->notes.fingerprints.model};
    bool compares = must_be_read(r, s, OPTION_OF(model), s->model);
    STC_TRY(team_leave_to_leader(j->world, "comparing the model", compares ? compare_model : NULL,
                                 &model));
    *model_digest = model.digest;

    j->resumed = (job_resumed){
        .step = r->saved,
        .other_model = model.digest != r->notes.fingerprints.model,
        .named_tokenizer = must_be_read(r, s, OPTION_OF(tokenizer), s->tokenizer),
        .other_optimizer = notes_differ(&r->notes, OPTION_OF(optimizer), s),
    };
    return team_vote(j->world, "a comparison of the model", &j->resumed.other_model);
}

static stc_status compare_tokenizer(const resumption *r, const settings *s, const job *j) {
    stc_tokenizer *saved = NULL;
    if (source_has_a_tokenizer(stc_saved_attachments(r->saved)))
        STC_TRY(stc_tokenizer_open(stc_saved_attachments(r->saved), &saved));
    uint64_t before = saved ? stc_tokenizer_digest(saved) : 0;
    uint64_t now = stc_tokenizer_digest(j->tokenizer);
    stc_tokenizer_destroy(saved);
    if (before == now)
        return STC_OK;
    return judge_change(r, s, OPTION_OF(tokenizer), before ? spell_digest(before).text : "",
                        spell_digest(now).text);
}

stc_status resumption_check_tokenizer(const resumption *r, const settings *s, const job *j) {
    if (!r->saved)
        return STC_OK;
    return team_settle(j->world, j->resumed.named_tokenizer ? compare_tokenizer(r, s, j) : STC_OK);
}

// ---- The data ----

static phrase spell_contents(fingerprints prints, const char *addition) {
    phrase remark;
    snprintf(remark.text, sizeof remark.text, " (%.40s, fingerprint %016" PRIx64 "%s)",
             spell_amount(prints.data_tokens, "token").text,
             prints.all_data ? prints.all_data : prints.data, addition);
    return remark;
}

// Of large data that was saved before all of it had been read, only the times tell.
static bool cannot_be_compared(fingerprints before, fingerprints now) {
    return !before.all_data && before.data_times && before.data_times != now.data_times;
}

// The fingerprint is of tokens, which these options also have a say in.
static bool may_read_data_otherwise(const resumption *r, const settings *s, const job *j) {
    return (j->resumed.named_tokenizer && permissions_allow(s, OPTION_OF(tokenizer))) ||
           (j->ragged && (notes_differ(&r->notes, OPTION_OF(chat_template), s) ||
                          notes_differ(&r->notes, OPTION_OF(overlong), s) ||
                          notes_differ(&r->notes, OPTION_OF(seq_len), s)));
}

stc_status resumption_check_data(const resumption *r, const settings *s, const job *j,
                                 fingerprints now) {
    if (!r->saved)
        return STC_OK;
    fingerprints before = r->notes.fingerprints;
    stc_status status = STC_OK;
    bool differs = now.data != before.data || (before.all_data && now.all_data != before.all_data);
    bool may_differ = !differs && cannot_be_compared(before, now);
    if (team_leads(j->world) && (differs || may_differ) && !may_read_data_otherwise(r, s, j))
        status = judge_change(r, s, OPTION_OF(data), spell_contents(before, "").text,
                              spell_contents(now, may_differ ? ", but written since" : "").text);
    return team_settle(j->world, status);
}

// ---- The whole ----

stc_status resumption_find(resumption *r, stc_group *world, const char *checkpoints) {
    stc_find_options options = {.world = world, .set_aside = true, .warn = console_pass_on};
    STC_TRY(stc_saved_find(checkpoints, &options, &r->saved));
    return team_settle(world, r->saved ? notes_read(r->saved, &r->notes) : STC_OK);
}

void resumption_warn(const resumption *r, const settings *s) {
    if (r->saved && !s->exact && !TYPED(s, dp) && notes_differ(&r->notes, OPTION_OF(dp), s))
        console_warn("the run had --dp %s, but these ranks make it %" PRId64
                     ", which changes the rounding from here on",
                     value_spell(OPTION_OF(dp), notes_value(&r->notes, OPTION_OF(dp))).text, s->dp);
}

void resumption_close(resumption *r) {
    notes_release(&r->notes);
    stc_saved_close(r->saved);
    r->saved = NULL;
}
