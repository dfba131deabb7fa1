// One text or two in the post-processor's template, truncated to fit.
#include "base/integer.h"
#include "io/tokenizer/tokenizer.h"

#include <inttypes.h>

// The longer text gives way until the two are equally long, and then both do. The odd token stays
// with the one that was longer, or else with the second.
static void truncate_longest_first(int64_t kept[2], int64_t room) {
    int shorter = kept[0] > kept[1];
    kept[shorter] = stc_min(kept[shorter], room / 2);
    kept[!shorter] = room - kept[shorter];
}

static stc_status append_typed(const int32_t *ids, int64_t count, int32_t type, stc_tokens *tokens,
                               stc_tokens *types) {
    STC_TRY(stc_tokens_append(tokens, ids, count));
    if (!types)
        return STC_OK;
    STC_TRY(stc_tokens_reserve(types, count));
    for (int64_t index = 0; index < count; index++)
        types->ids[types->count++] = type;
    return STC_OK;
}

static stc_status fill_template(const stc_tokenizer *tokenizer, const stc_text_template *template,
                                const stc_tokens texts[2], const int64_t kept[2],
                                stc_tokens *tokens, stc_tokens *types) {
    for (int index = 0; index < template->items.count; index++) {
        stc_template_item item = template->items.items[index];
        int which = item.id == STC_SECOND_TEXT;
        int64_t skipped = tokenizer->truncates_left ? texts[which].count - kept[which] : 0;
        if (item.id >= 0)
            STC_TRY(append_typed(&item.id, 1, item.type, tokens, types));
        else if (kept[which])
            STC_TRY(
                append_typed(texts[which].ids + skipped, kept[which], item.type, tokens, types));
    }
    return STC_OK;
}

static stc_status encode(const stc_tokenizer *tokenizer, stc_text_pair pair, int64_t max_length,
                         stc_tokens texts[2], stc_tokens *tokens, stc_tokens *types,
                         bool *out_truncated) {
    bool paired = pair.second && pair.second_size != 0;
    const stc_text_template *template = paired ? &tokenizer->pair : &tokenizer->single;
    STC_REQUIRE(!paired || (stc_template_count(template, STC_FIRST_TEXT) == 1 &&
                            stc_template_count(template, STC_SECOND_TEXT) == 1),
                "the tokenizer %s takes no pairs of texts: the \"pair\" of its post_processor must "
                "hold the Sequences A and B, once each",
                tokenizer->source);
    STC_REQUIRE(!max_length || max_length >= template->special_count,
                "a length of %" PRId64 " has no room for the %d special tokens around %s",
                max_length, template->special_count, paired ? "a pair of texts" : "a text");
    STC_TRY(stc_tokenizer_encode(tokenizer, pair.first, pair.first_size, STC_BARE, &texts[0]));
    if (paired)
        STC_TRY(stc_status_wrap(
            stc_tokenizer_encode(tokenizer, pair.second, pair.second_size, STC_BARE, &texts[1]),
            "the second text"));

    int64_t kept[] = {texts[0].count, texts[1].count}, room = max_length - template->special_count;
    *out_truncated = max_length && kept[0] + kept[1] > room;
    if (*out_truncated)
        truncate_longest_first(kept, room);
    return fill_template(tokenizer, template, texts, kept, tokens, types);
}

stc_status stc_tokenizer_encode_pair(const stc_tokenizer *tokenizer, stc_text_pair pair,
                                     int64_t max_length, stc_tokens *tokens, stc_tokens *types,
                                     bool *out_truncated) {
    stc_tokens texts[2] = {0};
    int64_t token_count = tokens->count, type_count = types ? types->count : 0;
    bool truncated = false;
    stc_status status = encode(tokenizer, pair, max_length, texts, tokens, types, &truncated);
    stc_tokens_clear(&texts[0]);
    stc_tokens_clear(&texts[1]);
    if (status)
        tokens->count = token_count;
    if (status && types)
        types->count = type_count;
    if (out_truncated)
        *out_truncated = truncated && !status;
    return status;
}
