#include "cli/inputs/vocabulary.h"

#include "cli/output/console.h"

#include <string.h>

enum { MOST_MARKERS = 8 };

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

// ---- Markers ----

typedef struct markers {
    const char *spellings[MOST_MARKERS + 1]; // and then NULL
    int count;
    const char *end_of_turn;
} markers;

static bool has_token(const stc_tokenizer *tokenizer, const char *spelling) {
    return tokenizer && stc_tokenizer_find(tokenizer, spelling) != STC_NO_TOKEN;
}

static bool has_special_tokens(const stc_tokenizer *tokenizer, const markers *wanted) {
    for (int index = 0; index < wanted->count; index++)
        if (!stc_tokenizer_is_special(tokenizer,
                                      stc_tokenizer_find(tokenizer, wanted->spellings[index])))
            return false;
    return true;
}

// With `known`, only those that it has as special tokens. The texts are the library's constants.
static stc_status list_markers(const engine *e, const settings *s, const stc_tokenizer *known,
                               markers *out_markers) {
    stc_chat *chat = NULL;
    stc_chat_options options = {.template_name = s->chat_template};
    STC_TRY(stc_chat_create(e->tokenizer, &options, &chat));
    *out_markers = (markers){.end_of_turn = stc_chat_end_of_turn_text(chat)};
    for (const char *const *each = stc_chat_markers(chat); *each; each++)
        if (!known || stc_tokenizer_is_special(known, stc_tokenizer_find(known, *each)))
            out_markers->spellings[out_markers->count++] = *each;
    stc_chat_destroy(chat);
    return STC_OK;
}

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
static stc_status choose_end_of_turn(const engine *e, const markers *all, int32_t *out_like) {
    const stc_language_model *model = &e->language_model;
    bool frozen = !model->lora_rank && has_frozen_head(model->model),
         fresh = !model->folder.text[0];
    int32_t like = frozen ? STC_NO_TOKEN : find_newline(e->tokenizer);
    if (like == STC_NO_TOKEN)
        like = stc_tokenizer_role(e->tokenizer, STC_TOKEN_END);
    *out_like = like < model->vocabulary ? like : STC_NO_TOKEN;
    if (*out_like != STC_NO_TOKEN || !frozen || fresh)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--chat-template adds the token %s, which a frozen head cannot learn, so no "
                    "reply would end; leave the head, or a tied embedding, out of --freeze",
                    all->end_of_turn);
}

// A tokenizer that is too large for the model apart from its markers is the wrong one, which the
// data's first token past the vocabulary tells.
static stc_status add_to_model(engine *e, const markers *all, const stc_tokenizer *trained) {
    stc_language_model *model = &e->language_model;
    if (!model->model || stc_tokenizer_size(e->tokenizer) > model->vocabulary + all->count)
        return STC_OK;
    stc_new_token tokens[MOST_MARKERS];
    int count = 0;
    for (int index = 0; index < all->count; index++) {
        const char *spelling = all->spellings[index];
        stc_new_token token = {stc_tokenizer_find(e->tokenizer, spelling), .like = STC_NO_TOKEN};
        if (token.id < model->vocabulary && has_token(trained, spelling))
            continue;
        if (strcmp(spelling, all->end_of_turn) == 0)
            STC_TRY(choose_end_of_turn(e, all, &token.like));
        tokens[count++] = token;
    }
    e->added_tokens = count;
    return stc_language_model_add_tokens(model, tokens, count);
}

stc_status vocabulary_add_markers(engine *e, const settings *s, const stc_tokenizer *own) {
    if (!s->chat_template || !e->tokenizer || e->language_model.masked)
        return STC_OK;
    const stc_tokenizer *trained = own ? own : e->tokenizer;
    markers wanted;
    STC_TRY(list_markers(e, s, e->keeps_tokens || e->resumed.step ? trained : NULL, &wanted));

    stc_tokenizer *plain = NULL;
    if (!has_special_tokens(e->tokenizer, &wanted)) {
        stc_tokenizer *extended = NULL;
        STC_TRY(stc_tokenizer_extend(e->tokenizer, wanted.spellings, &extended));
        plain = e->tokenizer;
        e->tokenizer = extended;
    }
    stc_status status = e->keeps_tokens ? STC_OK : add_to_model(e, &wanted, trained);
    stc_tokenizer_destroy(plain);
    return status;
}

stc_status vocabulary_check_end_of_turn(const engine *e, const settings *s) {
    stc_chat *chat = NULL;
    stc_chat_options options = {.template_name = s->chat_template};
    STC_TRY(stc_chat_create(e->tokenizer, &options, &chat));
    stc_status status = STC_OK;
    if (stc_chat_end_of_turn(chat) == STC_NO_TOKEN)
        status = stc_fail(STC_INVALID,
                          "the tokenizer spells %s with several tokens, at which transformers "
                          "cannot stop; a new run with --chat-template %s makes it one",
                          stc_chat_end_of_turn_text(chat), stc_chat_name(chat));
    stc_chat_destroy(chat);
    if (!status || !e->resumed.step)
        return status;
    console_warn("%s", stc_status_message(status));
    stc_status_free(status);
    return STC_OK;
}
