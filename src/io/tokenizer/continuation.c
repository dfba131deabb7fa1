// The ids of a completion. SentencePiece's tokenizers start each text with a space that is not in
// it, which a model never gives between a prompt and what follows.
#include "io/tokenizer/tokenizer.h"

#include <string.h>

typedef struct attempt {
    stc_encoder *encoder, *scratch;
    stc_tokens alone, joined; // from the first id that the first text's end leaves uncertain
} attempt;

static stc_status continue_text(attempt *a, stc_text_pair pair, stc_tokens *tokens) {
    STC_TRY(stc_encoder_feed(a->encoder, pair.first, pair.first_size, false, &a->joined));
    a->joined.count = 0;
    STC_TRY(stc_encoder_peek(a->encoder, a->scratch, &a->alone));
    STC_TRY(stc_encoder_feed(a->encoder, pair.second, pair.second_size, true, &a->joined));
    int64_t own = a->alone.count, more = a->joined.count - own;
    if (more >= 0 &&
        (!own || memcmp(a->alone.ids, a->joined.ids, (size_t)own * sizeof *a->alone.ids) == 0))
        return more ? stc_tokens_append(tokens, a->joined.ids + own, more) : STC_OK;
    stc_encoder_omit_prefix(a->encoder); // a token spans the two
    return stc_encoder_feed(a->encoder, pair.second, pair.second_size, true, tokens);
}

stc_status stc_tokenizer_encode_continuation(const stc_tokenizer *tokenizer, stc_text_pair pair,
                                             stc_tokens *tokens) {
    if (!tokenizer->is_character_bpe || !tokenizer->prefix_filters)
        return stc_tokenizer_encode(tokenizer, pair.second, pair.second_size, STC_BARE, tokens);
    attempt a = {0};
    stc_status status = stc_encoder_create(tokenizer, STC_BARE, &a.encoder);
    if (!status)
        status = stc_encoder_create(tokenizer, STC_BARE, &a.scratch);
    if (!status)
        status = continue_text(&a, pair, tokens);
    stc_tokens_clear(&a.joined);
    stc_tokens_clear(&a.alone);
    stc_encoder_destroy(a.scratch);
    stc_encoder_destroy(a.encoder);
    return status;
}
