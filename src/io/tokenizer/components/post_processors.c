// The special tokens around a single text. Pairs of texts, type ids and offsets are not ours.
#include "io/tokenizer/limits.h"
#include "io/tokenizer/tokenizer.h"

#include <string.h>

static stc_status add_to_frame(stc_tokenizer *tokenizer, const json_t *value, bool before) {
    STC_REQUIRE(stc_is_id(value) && json_integer_value(value) < tokenizer->size,
                "the id of a special token must be a whole number from 0 to %d",
                tokenizer->size - 1);
    STC_REQUIRE(tokenizer->before.count + tokenizer->after.count < STC_MOST_FRAME_TOKENS,
                "it puts more than %d tokens around a text", STC_MOST_FRAME_TOKENS);
    int32_t id = (int32_t)json_integer_value(value);
    bool added = before ? STC_PUSH(&tokenizer->heap, &tokenizer->before, id)
                        : STC_PUSH(&tokenizer->heap, &tokenizer->after, id);
    return added ? STC_OK : stc_out_of_memory();
}

static stc_status require_no_frame(const stc_tokenizer *tokenizer) {
    STC_REQUIRE(!tokenizer->before.count && !tokenizer->after.count,
                "a second post-processor that adds tokens is not implemented");
    return STC_OK;
}

// It changes offsets alone.
static stc_status load_byte_level(stc_tokenizer *tokenizer, const json_t *object) {
    (void)tokenizer;
    (void)object;
    return STC_OK;
}

// Each of the two is ["[CLS]", 101].
static stc_status load_bert(stc_tokenizer *tokenizer, const json_t *object) {
    STC_TRY(require_no_frame(tokenizer));
    STC_TRY(add_to_frame(tokenizer, json_array_get(stc_field(object, "cls"), 1), true));
    return add_to_frame(tokenizer, json_array_get(stc_field(object, "sep"), 1), false);
}

static stc_status load_template(stc_tokenizer *tokenizer, const json_t *object) {
    json_t *items = NULL;
    int texts = 0;
    STC_TRY(require_no_frame(tokenizer));
    STC_TRY(stc_field_list(object, "single", &items));
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        const char *text = "", *name = "";
        STC_TRY(stc_field_string(stc_field(item, "Sequence"), "id", &text));
        STC_TRY(stc_field_string(stc_field(item, "SpecialToken"), "id", &name));
        if (strcmp(text, "A") == 0) {
            texts++;
            continue;
        }
        const json_t *ids = stc_field(stc_field(stc_field(object, "special_tokens"), name), "ids");
        STC_REQUIRE(json_is_array(ids),
                    "single[%zu] is neither the Sequence A nor one of \"special_tokens\"", index);
        for (size_t place = 0; place < json_array_size(ids); place++)
            STC_TRY(add_to_frame(tokenizer, json_array_get(ids, place), texts == 0));
    }
    STC_REQUIRE(texts == 1, "\"single\" must hold the Sequence A once, not %d times", texts);
    return STC_OK;
}

const stc_component stc_post_processors[] = {
    {"BertProcessing", load_bert},
    {"ByteLevel", load_byte_level},
    {"RobertaProcessing", load_bert},
    {"TemplateProcessing", load_template},
    {0},
};
