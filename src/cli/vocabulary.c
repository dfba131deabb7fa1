#include "vocabulary.h"

#include <string.h>

enum { MOST_MARKERS = 8 };

stc_status vocabulary_check(const job *j, const settings *s, const stc_tokenizer *own) {
    for (int32_t id = 0; id < stc_tokenizer_size(own); id++) {
        const char *trained = stc_tokenizer_spelling(own, id);
        const char *named = stc_tokenizer_spelling(j->tokenizer, id);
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
static stc_status list_markers(const job *j, const settings *s, const stc_tokenizer *known,
                               markers *out_markers) {
    stc_chat *chat = NULL;
    stc_chat_options options = {.template_name = s->chat_template};
    STC_TRY(stc_chat_create(j->tokenizer, &options, &chat));
    *out_markers = (markers){.end_of_turn = stc_chat_end_of_turn_text(chat)};
    for (const char *const *each = stc_chat_markers(chat); *each; each++)
        if (!known || stc_tokenizer_is_special(known, stc_tokenizer_find(known, *each)))
            out_markers->spellings[out_markers->count++] = *each;
    stc_chat_destroy(chat);
    return STC_OK;
}

// The end of a turn starts as the end of a text, which the model knows to give when it is done.
static stc_new_token describe(const job *j, const markers *all, const char *spelling) {
    int32_t end = stc_tokenizer_role(j->tokenizer, STC_TOKEN_END);
    bool ends = strcmp(spelling, all->end_of_turn) == 0 && end < j->language_model.vocabulary;
    return (stc_new_token){stc_tokenizer_find(j->tokenizer, spelling), ends ? end : STC_NO_TOKEN};
}

// A tokenizer that is too large for the model apart from its markers is the wrong one, which the
// data's first token past the vocabulary tells.
static stc_status add_to_model(job *j, const markers *all, const stc_tokenizer *trained) {
    stc_language_model *model = &j->language_model;
    if (!model->model || stc_tokenizer_size(j->tokenizer) > model->vocabulary + all->count)
        return STC_OK;
    stc_new_token tokens[MOST_MARKERS];
    int count = 0;
    for (int index = 0; index < all->count; index++) {
        stc_new_token token = describe(j, all, all->spellings[index]);
        if (token.id >= model->vocabulary || !has_token(trained, all->spellings[index]))
            tokens[count++] = token;
    }
    j->added_tokens = count;
    return stc_language_model_add_tokens(model, tokens, count);
}

stc_status vocabulary_add_markers(job *j, const settings *s, const stc_tokenizer *own) {
    if (!s->chat_template || !j->tokenizer || j->language_model.masked)
        return STC_OK;
    const stc_tokenizer *trained = own ? own : j->tokenizer;
    markers wanted;
    STC_TRY(list_markers(j, s, j->keeps_tokens || j->resumed.step ? trained : NULL, &wanted));

    stc_tokenizer *plain = NULL;
    if (!has_special_tokens(j->tokenizer, &wanted)) {
        stc_tokenizer *extended = NULL;
        STC_TRY(stc_tokenizer_extend(j->tokenizer, wanted.spellings, &extended));
        plain = j->tokenizer;
        j->tokenizer = extended;
    }
    stc_status status = j->keeps_tokens ? STC_OK : add_to_model(j, &wanted, trained);
    stc_tokenizer_destroy(plain);
    return status;
}
