// From the objects of a tokenizer's files to its tokens and its chain of filters.
#include "base/integer.h"
#include "io/tokenizer/limits.h"
#include "io/tokenizer/tokenizer.h"

#include <string.h>
#include <strings.h>

stc_status stc_tokenizer_add_filter(stc_tokenizer *tokenizer, stc_filter_run *run,
                                    const void *settings) {
    STC_REQUIRE(tokenizer->filters.count < STC_MOST_FILTERS,
                "the tokenizer has more than %d steps from text to ids", STC_MOST_FILTERS);
    STC_PUSH(&tokenizer->heap, &tokenizer->filters, (stc_filter){run, settings});
    return stc_heap_status(&tokenizer->heap);
}

stc_status stc_tokenizer_add_prefix_filter(stc_tokenizer *tokenizer, stc_filter_run *run,
                                           const void *settings) {
    _Static_assert(STC_MOST_FILTERS <= 64, "each has a bit");
    STC_TRY(stc_tokenizer_add_filter(tokenizer, run, settings));
    tokenizer->prefix_filters |= (uint64_t)1 << (tokenizer->filters.count - 1);
    return STC_OK;
}

stc_status stc_tokenizer_allow_growth(stc_tokenizer *tokenizer, int64_t factor) {
    tokenizer->growth = stc_max(tokenizer->growth, 1) * stc_max(factor, 1);
    STC_REQUIRE(tokenizer->growth <= STC_MOST_GROWTH,
                "the tokenizer's replacements could make a text more than %d times as long",
                STC_MOST_GROWTH);
    return STC_OK;
}

stc_status stc_tokenizer_add_pattern(stc_tokenizer *tokenizer, const char *source, bool literal,
                                     const stc_pattern **out_pattern) {
    stc_pattern *pattern = NULL;
    STC_TRY(stc_pattern_compile(source, literal, &pattern));
    if (!STC_PUSH(&tokenizer->heap, &tokenizer->patterns, pattern)) {
        stc_pattern_destroy(pattern);
        return stc_out_of_memory();
    }
    *out_pattern = pattern;
    return STC_OK;
}

stc_status stc_tokenizer_load_pattern(stc_tokenizer *tokenizer, const json_t *object,
                                      const stc_pattern **out_pattern) {
    const char *expression = NULL, *literal = NULL;
    STC_TRY(stc_field_string(stc_field(object, "pattern"), "Regex", &expression));
    STC_TRY(stc_field_string(stc_field(object, "pattern"), "String", &literal));
    STC_REQUIRE(expression || literal, "\"pattern\" must have a \"Regex\" or a \"String\"");
    return stc_tokenizer_add_pattern(tokenizer, expression ? expression : literal, !expression,
                                     out_pattern);
}

typedef struct model_type {
    const char *name;
    stc_status (*load_vocabulary)(stc_vocabulary *vocabulary, json_t *vocab);
    stc_status (*load)(stc_tokenizer *tokenizer, const json_t *model);
} model_type;

static const model_type model_types[] = {
    {"BPE", stc_vocabulary_load, stc_bpe_load},
    {"Unigram", stc_vocabulary_load_scored, stc_unigram_load},
    {"WordPiece", stc_vocabulary_load, stc_wordpiece_load},
};

// Older files have no "type", and the package tells it from the other keys.
static stc_status load_vocabulary(stc_tokenizer *tokenizer, const json_t *model,
                                  model_type *out_type) {
    const char *type = stc_field(model, "merges")                     ? "BPE"
                       : json_is_array(stc_field(model, "vocab"))     ? "Unigram"
                       : stc_field(model, "max_input_chars_per_word") ? "WordPiece"
                                                                      : "WordLevel";
    STC_TRY(stc_field_string(model, "type", &type));
    for (int index = 0; index < STC_COUNT(model_types); index++)
        if (strcmp(type, model_types[index].name) == 0) {
            *out_type = model_types[index];
            return out_type->load_vocabulary(&tokenizer->vocabulary, stc_field(model, "vocab"));
        }
    return stc_fail(STC_INVALID,
                    "the type \"%.60s\" is not implemented; we have BPE, Unigram, WordPiece", type);
}

static stc_status load_tokens(stc_tokenizer *tokenizer, const json_t *root, model_type *out_type) {
    const json_t *model = stc_field(root, "model");
    json_t *added = NULL;
    STC_REQUIRE(json_is_object(model),
                "there is no \"model\" object, so this is not a tokenizer.json");
    STC_TRY(stc_status_wrap(load_vocabulary(tokenizer, model, out_type), "model"));
    STC_TRY(stc_field_list(root, "added_tokens", &added));
    for (size_t index = 0; index < json_array_size(added); index++)
        STC_TRY(stc_status_wrap(
            stc_added_token_load(tokenizer, json_array_get(added, index), true, NULL),
            "added_tokens[%zu]", index));
    return STC_OK;
}

static stc_status enter(stc_tokenizer *tokenizer, int32_t id, const char *spelling, bool special) {
    const char *other = tokenizer->entries[id].spelling;
    STC_REQUIRE(!other || strcmp(other, spelling) == 0,
                "the tokens \"%.60s\" and \"%.60s\" both have the id %d", other, spelling, id);
    tokenizer->entries[id] = (stc_token_entry){spelling, spelling, special};
    return STC_OK;
}

static stc_status list_by_id(stc_tokenizer *tokenizer) {
    const stc_vocabulary *vocabulary = &tokenizer->vocabulary;
    tokenizer->size = (int32_t)stc_max(vocabulary->id_limit, tokenizer->next_added_id);
    tokenizer->entries = STC_NEW(&tokenizer->heap, stc_token_entry, tokenizer->size);
    if (!tokenizer->entries)
        return stc_out_of_memory();
    const char *text = vocabulary->texts; // of which a list may have one twice
    for (int32_t id = 0; vocabulary->is_list && id < vocabulary->count; text += strlen(text) + 1)
        tokenizer->entries[id++] = (stc_token_entry){text, text, false};
    for (uint64_t at = 0; at <= vocabulary->slot_mask; at++)
        if (vocabulary->slots[at].text)
            STC_TRY(enter(tokenizer, vocabulary->slots[at].id, vocabulary->slots[at].text, false));
    for (int index = 0; index < tokenizer->added.count; index++) {
        const stc_added_token *token = &tokenizer->added.items[index];
        STC_TRY(enter(tokenizer, token->id, token->content, token->special));
    }
    return STC_OK;
}

static stc_status load_part(stc_tokenizer *tokenizer, const json_t *root, const char *key,
                            const stc_component *known, const char *sequence_key) {
    return stc_status_wrap(stc_component_load(tokenizer, stc_field(root, key), known, sequence_key),
                           "%s", key);
}

static stc_status load_chain(stc_tokenizer *tokenizer, const json_t *root, model_type type) {
    STC_TRY(list_by_id(tokenizer));
    STC_TRY(stc_added_tokens_chain(tokenizer, false, 0));
    int first_normalizer = tokenizer->filters.count;
    STC_TRY(load_part(tokenizer, root, "normalizer", stc_normalizers, "normalizers"));
    STC_TRY(stc_added_tokens_chain(tokenizer, true, first_normalizer));
    STC_TRY(load_part(tokenizer, root, "pre_tokenizer", stc_pre_tokenizers, "pretokenizers"));
    STC_TRY(stc_status_wrap(type.load(tokenizer, stc_field(root, "model")), "model"));
    STC_TRY(stc_status_wrap(stc_post_processor_load(tokenizer, stc_field(root, "post_processor")),
                            "post_processor"));
    return load_part(tokenizer, root, "decoder", stc_decoders, "decoders");
}

static bool truncates_left(const json_t *root, const json_t *config) {
    const char *side = json_string_value(stc_field(config, "truncation_side"));
    if (!side)
        side = json_string_value(stc_field(stc_field(root, "truncation"), "direction"));
    return side && strcasecmp(side, "left") == 0;
}

stc_status stc_tokenizer_build(stc_tokenizer *tokenizer, json_t *const objects[],
                               const char *const names[]) {
    const json_t *root = objects[STC_TOKENIZER_JSON];
    json_t *config = objects[STC_TOKENIZER_CONFIG], *map = objects[STC_SPECIAL_TOKENS_MAP];
    model_type type = model_types[0];
    tokenizer->cleans_up_spaces = json_is_true(stc_field(config, "clean_up_tokenization_spaces"));
    tokenizer->truncates_left = truncates_left(root, config);
    STC_TRY(stc_status_wrap(load_tokens(tokenizer, root, &type), "%s", names[STC_TOKENIZER_JSON]));
    STC_TRY(stc_status_wrap(stc_tokenizer_configure(tokenizer, config, map), "%s%s%s",
                            config ? names[STC_TOKENIZER_CONFIG] : "", config && map ? " or " : "",
                            map ? names[STC_SPECIAL_TOKENS_MAP] : ""));
    return stc_status_wrap(load_chain(tokenizer, root, type), "%s", names[STC_TOKENIZER_JSON]);
}
