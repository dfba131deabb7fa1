#include "cli/inputs/vocabulary.h"

#include "cli/inputs/chat_template.h"
#include "cli/output/console.h"

#include <stagecoach/ext/architecture.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MARKERS = 8, MOST_ADDED_TOKENS = 1 << 14 };

stc_status vocabulary_check(const engine *e, const settings *s, const stc_tokenizer *own) {
    for (int32_t id = 0; id < stc_tokenizer_size(own); id++) {
        const char *trained = stc_tokenizer_spelling(own, id);
        const char *named = stc_tokenizer_spelling(e->tokenizer, id);
        if (trained && named && strcmp(trained, named) != 0)
            return stc_fail(STC_INVALID,
                            "--tokenizer %s does not fit the weights of %s: its token %d is "
                            "\"%.60s\", where the model's is \"%.60s\"; leave --tokenizer out, or "
                            "give the model's config.json for fresh weights",
                            s->tokenizer, s->model, id, named, trained);
    }
    return STC_OK;
}

// ---- What is added ----

// Those of --add-tokens, and then the markers of a template that --chat-template names.
typedef struct additions {
    stc_token_addition *items;
    int count;
    const char *end_of_turn; // one of their texts, or NULL
} additions;

static bool has_token(const stc_tokenizer *tokenizer, const char *spelling) {
    return tokenizer && stc_tokenizer_find(tokenizer, spelling) != STC_NO_TOKEN;
}

static stc_status blame(const settings *s, stc_status status) {
    return s->add_tokens.count ? stc_status_wrap(status, "--add-tokens") : status;
}

static bool has_special_token(const stc_tokenizer *tokenizer, const char *spelling) {
    return stc_tokenizer_is_special(tokenizer, stc_tokenizer_find(tokenizer, spelling));
}

static stc_token_addition *find_addition(const additions *all, const char *text) {
    for (int index = 0; index < all->count; index++)
        if (strcmp(all->items[index].text, text) == 0)
            return &all->items[index];
    return NULL;
}

// With `known`, only those that it has as special tokens. The texts are the library's constants.
static void list_markers(const stc_chat *chat, const stc_tokenizer *known, additions *all) {
    for (const char *const *each = stc_chat_markers(chat); *each; each++) {
        stc_token_addition *given = find_addition(all, *each);
        if (given)
            given->special = true;
        else if (!known || has_special_token(known, *each))
            all->items[all->count++] = (stc_token_addition){*each, .special = true};
    }
}

// Words such as <think> must show in a reply, so of the others only the end of a turn is special.
static stc_status list_additions(const engine *e, const settings *s, const stc_tokenizer *trained,
                                 additions *all) {
    for (int index = 0; index < s->add_tokens.count; index++)
        if (!find_addition(all, s->add_tokens.items[index]))
            all->items[all->count++] = (stc_token_addition){.text = s->add_tokens.items[index]};
    if (e->language_model.masked)
        return STC_OK;
    stc_chat *chat = NULL;
    stc_chat_options options = {.template_name = chat_template_name(s)};
    stc_status status = stc_chat_create(e->tokenizer, &options, &chat);
    if (status)
        return options.template_name ? status : stc_status_ignore(status, STC_INVALID);
    if (options.template_name)
        list_markers(chat, e->keeps_tokens || e->resumed.step ? trained : NULL, all);
    stc_token_addition *end = find_addition(all, stc_chat_end_of_turn_text(chat));
    if (end) {
        end->special = true;
        all->end_of_turn = end->text;
    }
    stc_chat_destroy(chat);
    return STC_OK;
}

// ---- Their rows ----

// A head that is tied is the embedding, which comes first.
static bool has_frozen_head(const stc_model *model) {
    stc_parameter head = stc_model_find_parameter(model, "lm_head.weight");
    return stc_model_parameter(model, head.id ? head : (stc_parameter){1})->options.frozen;
}

// As byte-level BPE, byte fallback and plain vocabularies spell it.
static int32_t find_newline(const stc_tokenizer *tokenizer) {
    static const char *const spellings[] = {"Ċ", "<0x0A>", "\n"};
    for (int index = 0; index < STC_COUNT(spellings); index++)
        if (has_token(tokenizer, spellings[index]))
            return stc_tokenizer_find(tokenizer, spellings[index]);
    return STC_NO_TOKEN;
}

// A base model ends an answer with a newline, and reads on past one. The end of a text it seldom
// gives, and takes as a cue to forget the question. But a frozen head could never tell the copy
// from a newline, while the end of a text stops a reply just as well.
static stc_status choose_end_of_turn(const engine *e, const additions *all, int32_t *out_like) {
    const stc_language_model *model = &e->language_model;
    bool frozen = !model->lora_rank && has_frozen_head(model->model),
         fresh = !model->folder.text[0];
    int32_t like = frozen ? STC_NO_TOKEN : find_newline(e->tokenizer);
    if (like == STC_NO_TOKEN)
        like = stc_tokenizer_role(e->tokenizer, STC_TOKEN_END);
    *out_like = like < model->vocabulary ? like : STC_NO_TOKEN;
    if (*out_like != STC_NO_TOKEN || !frozen || fresh)
        return STC_OK;
    return stc_fail(
        STC_INVALID,
        "the end of a turn, %s, is a new token, which a frozen head cannot learn, so no "
        "reply would end; leave the head, or a tied embedding, out of --freeze",
        all->end_of_turn);
}

// LoRA trains the new rows of its frozen tables.
static stc_status check_rows_are_trained(const stc_language_model *model, const char *text) {
    for (stc_parameter each = {1}; stc_model_parameter(model->model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model->model, each);
        if (!info->options.frozen || model->lora_rank)
            continue;
        size_t size = strlen(info->name);
        for (const char *const *end = model->architecture->token_suffixes; *end; end++)
            if (size >= strlen(*end) && strcmp(info->name + size - strlen(*end), *end) == 0)
                return stc_fail(STC_INVALID,
                                "'%.60s' needs a new row of %s, which is frozen and would never "
                                "learn it; leave that out of --freeze, or use --lora-rank",
                                text, info->name);
    }
    return STC_OK;
}

// It starts near the tokens that spelled it. A stride that is prime gives each id another row to
// lean towards, so that <a1> and <1a> differ from the first step. `pieces` gets the ids.
static stc_status choose_start(const stc_tokenizer *trained, int64_t vocabulary, const char *text,
                               stc_tokens *pieces, stc_new_token *token) {
    enum { STRIDE = 1000003 };
    int64_t size = stc_tokenizer_size(trained), known = size < vocabulary ? size : vocabulary;
    STC_TRY(stc_tokenizer_encode(trained, text, (int64_t)strlen(text), STC_BARE, pieces));
    for (int64_t at = 0; at < pieces->count; at++)
        if (pieces->ids[at] < known)
            pieces->ids[token->piece_count++] = pieces->ids[at];
    token->pieces = pieces->ids;
    token->like = (int32_t)((int64_t)token->id * STRIDE % known);
    return STC_OK;
}

typedef struct new_rows {
    stc_new_token *tokens;
    stc_tokens *pieces; // of each
    int count;
} new_rows;

static stc_status list_rows(const engine *e, const additions *all, const stc_tokenizer *trained,
                            new_rows *rows) {
    const stc_language_model *model = &e->language_model;
    for (const stc_token_addition *each = all->items; each < all->items + all->count; each++) {
        stc_new_token token = {stc_tokenizer_find(e->tokenizer, each->text), .like = STC_NO_TOKEN};
        if (token.id < model->vocabulary && has_token(trained, each->text))
            continue;
        if (each->text == all->end_of_turn) {
            STC_TRY(choose_end_of_turn(e, all, &token.like));
        } else if (!each->special) {
            STC_TRY(stc_status_wrap(check_rows_are_trained(model, each->text), "--add-tokens"));
            STC_TRY(choose_start(trained, model->vocabulary, each->text, &rows->pieces[rows->count],
                                 &token));
        }
        rows->tokens[rows->count++] = token;
    }
    return STC_OK;
}

// A tokenizer that is too large for the model apart from what is added is the wrong one. With only
// markers, the data's first token past the vocabulary tells that.
static stc_status add_to_model(engine *e, const settings *s, const additions *all,
                               const stc_tokenizer *trained) {
    stc_language_model *model = &e->language_model;
    int64_t size = stc_tokenizer_size(e->tokenizer);
    if (!model->model || !all->count)
        return STC_OK;
    if (size > model->vocabulary + all->count)
        return !s->add_tokens.count
                   ? STC_OK
                   : stc_fail(
                         STC_INVALID,
                         "--add-tokens: the tokenizer has more tokens than the model's %" PRId64
                         " even without these; use the one that goes with the model",
                         model->vocabulary);
    new_rows rows = {calloc((size_t)all->count, sizeof *rows.tokens),
                     .pieces = calloc((size_t)all->count, sizeof *rows.pieces)};
    stc_status status =
        rows.tokens && rows.pieces ? list_rows(e, all, trained, &rows) : stc_out_of_memory();
    e->added_tokens = rows.count;
    if (!status)
        status = blame(s, stc_language_model_add_tokens(model, rows.tokens, rows.count));
    for (int index = 0; rows.pieces && index < all->count; index++)
        stc_tokens_clear(&rows.pieces[index]);
    free(rows.pieces);
    free(rows.tokens);
    return status;
}

// ---- Both ----

static stc_status check_tokens(const engine *e, const settings *s, const stc_tokenizer *trained) {
    STC_TRY(engine_need_tokenizer(e, "--add-tokens"));
    if (s->add_tokens.count > MOST_ADDED_TOKENS)
        return stc_fail(STC_INVALID, "--add-tokens takes up to %d tokens, not %d",
                        MOST_ADDED_TOKENS, s->add_tokens.count);
    for (int index = 0; e->resumed.step && index < s->add_tokens.count; index++)
        if (!has_token(trained, s->add_tokens.items[index]))
            return stc_fail(STC_INVALID,
                            "--add-tokens: the saved run has no token '%.60s', and --resume cannot "
                            "add one; start a new run, with this one's model/ as its --model",
                            s->add_tokens.items[index]);
    return STC_OK;
}

static stc_status add_all(engine *e, const settings *s, const stc_tokenizer *trained,
                          additions *all) {
    STC_TRY(list_additions(e, s, trained, all));
    bool has_all = true;
    for (int index = 0; index < all->count; index++)
        has_all &= has_special_token(e->tokenizer, all->items[index].text);
    stc_tokenizer *plain = NULL;
    if (!has_all) {
        stc_tokenizer *extended = NULL;
        STC_TRY(
            blame(s, stc_tokenizer_add_tokens(e->tokenizer, all->items, all->count, &extended)));
        plain = e->tokenizer;
        e->tokenizer = extended;
    }
    stc_status status = e->keeps_tokens ? STC_OK : add_to_model(e, s, all, trained);
    stc_tokenizer_destroy(plain);
    return status;
}

stc_status vocabulary_add_tokens(engine *e, const settings *s, const stc_tokenizer *own) {
    const stc_tokenizer *trained = own ? own : e->tokenizer;
    if (s->add_tokens.count)
        STC_TRY(check_tokens(e, s, trained));
    else if (!chat_template_name(s) || !e->tokenizer)
        return STC_OK;
    additions all = {.items =
                         calloc((size_t)s->add_tokens.count + MOST_MARKERS, sizeof *all.items)};
    stc_status status = all.items ? add_all(e, s, trained, &all) : stc_out_of_memory();
    free(all.items);
    return status;
}

static stc_status refuse_end_of_turn(const stc_chat *chat, const settings *s) {
    const char *end = stc_chat_end_of_turn_text(chat);
    if (!*end)
        return stc_fail(
            STC_INVALID,
            "the chat template ends a reply with no token, so the model would never "
            "learn to stop; give --chat-template one that writes {{ eos_token }} there");
    if (chat_template_is_file(s) || strcmp(stc_chat_name(chat), "custom") == 0)
        return stc_fail(
            STC_INVALID,
            "the tokenizer has no special token %s, which ends a reply, so transformers "
            "could not stop; a new run with --add-tokens '%s' makes it one",
            end, end);
    return stc_fail(STC_INVALID,
                    "the tokenizer spells %s with several tokens, at which transformers cannot "
                    "stop; a new run with --chat-template %s makes it one",
                    end, stc_chat_name(chat));
}

// Llama 2's first tokenizer.json has a </s> that is that token only after a space. A template that
// refuses so plain a chat is left to the data.
static stc_status check_end_is_scored(const stc_chat *chat) {
    static const stc_message turns[] = {{.role = "user", .content = "Well?", .size = 5},
                                        {.role = "assistant", .content = "Yes", .size = 3}};
    stc_tokens ids = {0}, labels = {0};
    stc_status status = stc_chat_encode(chat, turns, STC_COUNT(turns), false, &ids, &labels);
    bool is_scored = false;
    for (int64_t at = 0; at < labels.count; at++)
        is_scored |= labels.ids[at] == stc_chat_end_of_turn(chat);
    stc_tokens_clear(&ids);
    stc_tokens_clear(&labels);
    if (status || is_scored)
        return stc_status_ignore(status, STC_INVALID);
    return stc_fail(
        STC_INVALID,
        "the token %s is not among a reply's targets, so the model would never learn to "
        "stop; set its \"normalized\" and \"single_word\" to false in the tokenizer's files, or "
        "put it "
        "within the template's generation block",
        stc_chat_end_of_turn_text(chat));
}

stc_status vocabulary_check_end_of_turn(const engine *e, const settings *s) {
    stc_chat *chat = NULL;
    stc_chat_options options = {.template_name = chat_template_name(s)};
    STC_TRY(stc_chat_create(e->tokenizer, &options, &chat));
    stc_status status = stc_chat_end_of_turn(chat) == STC_NO_TOKEN ? refuse_end_of_turn(chat, s)
                                                                   : check_end_is_scored(chat);
    stc_chat_destroy(chat);
    if (!status || !e->resumed.step)
        return status;
    console_warn("%s", stc_status_message(status));
    stc_status_free(status);
    return STC_OK;
}
