#include "cli/commands/generate/prompts.h"

#include "cli/inputs/data.h"
#include "cli/output/console.h"
#include "cli/output/results.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_TOKENS = 1 << 28 };

static const char *flag_of(const settings *s) {
    return s->prompts ? "--prompts" : "--prompt";
}

// Of the tokens that the model sees; 0 for no limit.
static int64_t limit_of(const engine *e, const settings *s) {
    if (has_encoder(e))
        return s->source_len ? s->source_len : s->seq_len;
    return s->seq_len ? s->seq_len : e->language_model.positions;
}

// ---- One prompt ----

// A model cannot continue nothing, so what starts a text stands in, or else a line break.
static stc_status start_a_text(const stc_tokenizer *tokenizer, stc_tokens *ids) {
    int32_t start = stc_tokenizer_role(tokenizer, STC_TOKEN_BEGIN);
    if (start == STC_NO_TOKEN)
        start = stc_tokenizer_role(tokenizer, STC_TOKEN_END);
    if (start != STC_NO_TOKEN)
        return stc_tokens_append(ids, &start, 1);
    return stc_tokenizer_encode(tokenizer, "\n", 1, STC_BARE, ids);
}

// As in training, a source that is too long loses its end, but not its frame.
static void cut_source(const stc_tokenizer *tokenizer, int64_t most, stc_tokens *ids) {
    int64_t frame = stc_tokenizer_frame(tokenizer).after_count;
    frame = frame < most ? frame : most;
    memmove(ids->ids + most - frame, ids->ids + ids->count - frame,
            (size_t)frame * sizeof *ids->ids);
    ids->count = most;
}

static stc_status check_vocabulary(const engine *e, const stc_tokens *ids) {
    for (int64_t at = 0; at < ids->count; at++)
        if (ids->ids[at] >= e->language_model.vocabulary)
            return stc_fail(
                STC_INVALID,
                "the prompt has the token %d, which is outside the model's vocabulary of "
                "%" PRId64 "; use the tokenizer that goes with the model",
                ids->ids[at], e->language_model.vocabulary);
    return STC_OK;
}

// Moves the current prompt's ids to the list. `text` is NULL for a list of turns.
static stc_status add_current(prompts *p, const engine *e, const settings *s, const char *text,
                              int64_t size) {
    stc_tokens *ids = &p->current.ids;
    if (!has_encoder(e) && !s->chat)
        ids->count -= stc_tokenizer_frame(e->tokenizer).after_count;
    if (!ids->count)
        STC_TRY(start_a_text(e->tokenizer, ids));
    int64_t limit = limit_of(e, s);
    p->longest = ids->count > p->longest ? ids->count : p->longest;
    p->overlong += limit && ids->count > limit;
    if (has_encoder(e) && limit && ids->count > limit)
        cut_source(e->tokenizer, limit, ids);
    STC_TRY(check_vocabulary(e, ids));
    if (ids->count > MOST_TOKENS - p->ids.count)
        return stc_fail(STC_INVALID, "the prompts are past the limit of %s; split the file",
                        stc_format_amount(MOST_TOKENS, "token").text);
    STC_TRY(stc_tokens_append(&p->ids, ids->ids, ids->count));
    ids->count = 0;
    json_array_append_new(p->texts, text ? result_text(text, (size_t)size) : json_null());
    return stc_tokens_append(&p->ends, &(int32_t){(int32_t)p->ids.count}, 1);
}

static stc_status check_chat(const engine *e) {
    if (has_encoder(e))
        return stc_fail(
            STC_INVALID,
            "--chat needs a causal model, and a %s model takes plain text; leave it out",
            e->language_model.family);
    return STC_OK;
}

// ---- A file ----

static const stc_record_format prompt_format = {
    .keys = {{"prompt"}, {"messages"}, {"conversations"}, {"text"}}};

typedef struct reading {
    prompts *prompts;
    const engine *engine;
    settings *settings;
} reading;

static stc_status add_text(const reading *r, stc_record *record, const char *key) {
    prompt_text given = {.system = r->settings->system};
    given.text = stc_record_text(record, key, &given.size);
    const char *own =
        stc_record_has(record, "system") ? stc_record_text(record, "system", NULL) : "";
    given.system = *own ? own : given.system;
    STC_TRY(prompt_encode_text(&r->prompts->current, r->engine, r->settings, given));
    return add_current(r->prompts, r->engine, r->settings, given.text, given.size);
}

static stc_status add_turns(const reading *r, stc_record *record, const char *key) {
    settings *s = r->settings;
    if (has_encoder(r->engine))
        return stc_fail(STC_INVALID, "\"%s\" is a list of turns, but a %s model takes plain text",
                        key, r->engine->language_model.family);
    if (!s->chat && r->prompts->ends.count)
        return stc_fail(STC_INVALID,
                        "\"%s\" is a list of turns, but the prompts before it are texts; add "
                        "--chat to take those as a user's turns",
                        key);
    if (s->system)
        return stc_fail(STC_INVALID,
                        "\"%s\" is a list of turns, and --system goes only with texts; give the "
                        "record a \"system\"",
                        key);
    s->chat = true;
    STC_TRY(prompt_open_chat(&r->prompts->current, r->engine, s));
    stc_ids turns = stc_record_chat_prompt(record, key);
    STC_TRY(stc_tokens_append(&r->prompts->current.ids, turns.ids, turns.count));
    return add_current(r->prompts, r->engine, s, NULL, 0);
}

// Sets such as UltraChat repeat their first turn as a text, and then the turns count.
static bool add_record(stc_record *record, void *context) {
    static const char *const keys[] = {"messages", "conversations", "prompt", "text"};
    enum { KEYS_OF_TURNS = 2 };
    int index = 0;
    while (index + 1 < STC_COUNT(keys) && !stc_record_has(record, keys[index]))
        index++;
    bool has_turns = stc_record_kind_of(record, keys[index]) == STC_KEY_LIST;
    if (!has_turns && index < KEYS_OF_TURNS)
        return stc_record_check(
            record, stc_fail(STC_INVALID, "\"%s\" must be a list of turns", keys[index]));
    return stc_record_check(record,
                            (has_turns ? add_turns : add_text)(context, record, keys[index]));
}

static stc_status read_file(prompts *p, const engine *e, settings *s) {
    stc_dataset_options options = data_file_options(s);
    options.held_out = true;
    options.other_task = NULL;
    options.tokenizer = e->tokenizer;
    options.chat = prompt_chat_options(s);
    options.format = &prompt_format;
    options.line_key = "prompt";
    STC_TRY(stc_dataset_visit(&s->prompts, 1, &options, add_record, &(reading){p, e, s}));
    return p->ends.count ? STC_OK : stc_fail(STC_INVALID, "%s holds no prompt", s->prompts);
}

// ---- Either ----

stc_status prompts_read(prompts *p, const engine *e, settings *s) {
    p->texts = json_array();
    if (s->chat)
        STC_TRY(check_chat(e));
    if (s->prompts) {
        STC_TRY(engine_need_tokenizer(e, "--prompts"));
        STC_TRY(stc_status_wrap(read_file(p, e, s), "--prompts"));
    } else {
        STC_TRY(prompt_encode(&p->current, e, s, "--prompt"));
        STC_TRY(stc_status_wrap(add_current(p, e, s, NULL, 0), "--prompt"));
    }
    return prompt_add_stops(&p->current, e, s);
}

stc_token_run prompts_at(const prompts *p, int64_t index) {
    int32_t first = index ? p->ends.ids[index - 1] : 0;
    return (stc_token_run){p->ids.ids + first, p->ends.ids[index] - first};
}

void prompts_warn_of_overlong(const prompts *p, const engine *e, const settings *s) {
    stc_short_text which = {""};
    if (s->prompts)
        snprintf(which.text, sizeof which.text, "%.60s of up to ",
                 stc_format_amount(p->overlong, "long prompt").text);
    if (p->overlong)
        console_warn("%s has %s%s, and the model sees only the %s %" PRId64, flag_of(s), which.text,
                     stc_format_amount(p->longest, "token").text, has_encoder(e) ? "first" : "last",
                     limit_of(e, s));
}

void prompts_clear(prompts *p) {
    prompt_clear(&p->current);
    stc_tokens_clear(&p->ids);
    stc_tokens_clear(&p->ends);
    json_decref(p->texts);
}
