#include "io/data/masking.h"

#include <stagecoach/ops.h>
#include <stagecoach/random.h>

#include "base/integer.h"
#include "io/data/open_context.h"

enum { MOST_ATTEMPTS = 64 };

stc_status stc_masking_check(const stc_dataset_options *options) {
    STC_TRY(stc_need_tokenizer(options, "drawing masks, for rows with no \"labels\","));
    int32_t mask = stc_tokenizer_role(options->tokenizer, STC_TOKEN_MASK);
    STC_REQUIRE(mask != STC_NO_TOKEN,
                "the tokenizer has no mask token to hide tokens with; use one that has, such as "
                "BERT's, or give records with \"input_ids\" and \"labels\"");
    return stc_status_wrap(stc_check_vocabulary(options, &mask, 1), "the mask token");
}

int64_t stc_masking_count(int64_t ordinary) {
    return ordinary ? stc_max(1, (ordinary * STC_MASKED_PERCENT + 50) / 100) : 0;
}

static int32_t corrupt(const stc_dataset_options *options, uint64_t key, int32_t id) {
    double chance = stc_random_uniform(key, 0);
    if (chance < 0.8)
        return stc_tokenizer_role(options->tokenizer, STC_TOKEN_MASK);
    int64_t choices = stc_min(options->vocabulary, stc_tokenizer_size(options->tokenizer));
    for (uint64_t attempt = 1; chance < 0.9 && attempt <= MOST_ATTEMPTS; attempt++) {
        int32_t drawn = (int32_t)(stc_random_uniform(key, attempt) * (double)choices);
        if (!stc_tokenizer_is_special(options->tokenizer, drawn))
            return drawn;
    }
    return id;
}

// Taking each with the chance wanted / left takes exactly so many, and every such set equally
// often.
void stc_masking_draw(const stc_dataset_options *options, uint64_t key, int64_t count, int32_t *ids,
                      int32_t *out_targets) {
    int64_t left = 0;
    for (int64_t at = 0; at < count; at++)
        left += !stc_tokenizer_is_special(options->tokenizer, ids[at]);
    int64_t wanted = stc_masking_count(left);
    uint64_t choosing = stc_random_derive_name(key, "choose");
    for (int64_t at = 0; at < count; at++) {
        out_targets[at] = STC_IGNORE;
        if (stc_tokenizer_is_special(options->tokenizer, ids[at]))
            continue;
        if (stc_random_uniform(choosing, (uint64_t)at) * (double)left-- >= (double)wanted)
            continue;
        wanted--;
        out_targets[at] = ids[at];
        ids[at] = corrupt(options, stc_random_derive(key, (uint64_t)at), ids[at]);
    }
}
