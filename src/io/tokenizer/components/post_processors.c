// The special tokens around a text or a pair of texts, and the type id of each token.
#include "io/tokenizer/limits.h"
#include "io/tokenizer/tokenizer.h"

#include <string.h>

static stc_status add_item(stc_tokenizer *tokenizer, stc_text_template *template, int32_t id,
                           int32_t type) {
    STC_REQUIRE(id < 0 || template->special_count++ < STC_MOST_FRAME_TOKENS,
                "it puts more than %d tokens around a text", STC_MOST_FRAME_TOKENS);
    STC_PUSH(&tokenizer->heap, &template->items, (stc_template_item){id, type});
    return stc_heap_status(&tokenizer->heap);
}

static stc_status add_special(stc_tokenizer *tokenizer, stc_text_template *template,
                              const json_t *id, int32_t type) {
    STC_REQUIRE(stc_is_id(id) && json_integer_value(id) < tokenizer->size,
                "the id of a special token must be a whole number from 0 to %d",
                tokenizer->size - 1);
    return add_item(tokenizer, template, (int32_t)json_integer_value(id), type);
}

static stc_status begin_templates(stc_tokenizer *tokenizer) {
    STC_REQUIRE(!tokenizer->single.special_count && !tokenizer->pair.special_count,
                "a second post-processor that adds tokens is not implemented");
    tokenizer->single = tokenizer->pair = (stc_text_template){0};
    return STC_OK;
}

// It changes offsets alone.
static stc_status load_byte_level(stc_tokenizer *tokenizer, const json_t *object) {
    (void)tokenizer;
    (void)object;
    return STC_OK;
}

// "cls" and "sep" are each like ["[CLS]", 101].
static stc_status load_separated(stc_tokenizer *tokenizer, const json_t *object, int separators,
                                 int32_t second_type) {
    const json_t *cls = json_array_get(stc_field(object, "cls"), 1);
    const json_t *sep = json_array_get(stc_field(object, "sep"), 1);
    stc_text_template *single = &tokenizer->single, *pair = &tokenizer->pair;
    STC_TRY(begin_templates(tokenizer));
    STC_TRY(add_special(tokenizer, single, cls, 0));
    STC_TRY(add_item(tokenizer, single, STC_FIRST_TEXT, 0));
    STC_TRY(add_special(tokenizer, single, sep, 0));

    STC_TRY(add_special(tokenizer, pair, cls, 0));
    STC_TRY(add_item(tokenizer, pair, STC_FIRST_TEXT, 0));
    for (int index = 0; index < separators; index++)
        STC_TRY(add_special(tokenizer, pair, sep, 0));
    STC_TRY(add_item(tokenizer, pair, STC_SECOND_TEXT, second_type));
    return add_special(tokenizer, pair, sep, second_type);
}

static stc_status load_bert(stc_tokenizer *tokenizer, const json_t *object) {
    return load_separated(tokenizer, object, 1, 1);
}

static stc_status load_roberta(stc_tokenizer *tokenizer, const json_t *object) {
    return load_separated(tokenizer, object, 2, 0);
}

static stc_status read_type(const json_t *piece, int32_t *out_type) {
    const json_t *type = stc_field(piece, "type_id");
    STC_REQUIRE(!type || stc_is_id(type), "\"type_id\" must be a whole number from 0 to %d",
                STC_MOST_TOKENS - 1);
    *out_type = (int32_t)json_integer_value(type);
    return STC_OK;
}

static stc_status load_items(stc_tokenizer *tokenizer, const json_t *object, bool paired) {
    const char *key = paired ? "pair" : "single";
    stc_text_template *template = paired ? &tokenizer->pair : &tokenizer->single;
    json_t *items = NULL;
    STC_TRY(stc_field_list(object, key, &items));
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *sequence = stc_field(json_array_get(items, index), "Sequence");
        const json_t *special = stc_field(json_array_get(items, index), "SpecialToken");
        const char *text = "", *name = "";
        int32_t type = 0;
        STC_TRY(stc_field_string(sequence, "id", &text));
        STC_TRY(stc_field_string(special, "id", &name));
        STC_TRY(stc_status_wrap(read_type(sequence ? sequence : special, &type), "%s[%zu]", key,
                                index));
        if (strcmp(text, "A") == 0 || (paired && strcmp(text, "B") == 0)) {
            STC_TRY(add_item(tokenizer, template, *text == 'A' ? STC_FIRST_TEXT : STC_SECOND_TEXT,
                             type));
            continue;
        }
        const json_t *ids = stc_field(stc_field(stc_field(object, "special_tokens"), name), "ids");
        STC_REQUIRE(json_is_array(ids),
                    "%s[%zu] is neither the Sequence A%s nor one of \"special_tokens\"", key, index,
                    paired ? ", nor B," : "");
        for (size_t place = 0; place < json_array_size(ids); place++)
            STC_TRY(add_special(tokenizer, template, json_array_get(ids, place), type));
    }
    return STC_OK;
}

int stc_template_count(const stc_text_template *template, int32_t id) {
    int count = 0;
    for (int index = 0; index < template->items.count; index++)
        count += template->items.items[index].id == id;
    return count;
}

// A "pair" that lacks a text is refused only when a pair is encoded.
static stc_status load_template(stc_tokenizer *tokenizer, const json_t *object) {
    STC_TRY(begin_templates(tokenizer));
    STC_TRY(load_items(tokenizer, object, false));
    int texts = stc_template_count(&tokenizer->single, STC_FIRST_TEXT);
    STC_REQUIRE(texts == 1, "\"single\" must hold the Sequence A once, not %d times", texts);
    return load_items(tokenizer, object, true);
}

stc_status stc_post_processor_load(stc_tokenizer *tokenizer, const json_t *object) {
    static const stc_component known[] = {
        {"BertProcessing", load_bert},
        {"ByteLevel", load_byte_level},
        {"RobertaProcessing", load_roberta},
        {"TemplateProcessing", load_template},
        {0},
    };
    STC_TRY(add_item(tokenizer, &tokenizer->single, STC_FIRST_TEXT, 0));
    STC_TRY(add_item(tokenizer, &tokenizer->pair, STC_FIRST_TEXT, 0));
    STC_TRY(add_item(tokenizer, &tokenizer->pair, STC_SECOND_TEXT, 1));
    STC_TRY(stc_component_load(tokenizer, object, known, "processors"));

    bool after_text = false;
    for (int index = 0; index < tokenizer->single.items.count; index++) {
        int32_t id = tokenizer->single.items.items[index].id;
        if (id == STC_FIRST_TEXT)
            after_text = true;
        else if (after_text)
            STC_PUSH(&tokenizer->heap, &tokenizer->after, id);
        else
            STC_PUSH(&tokenizer->heap, &tokenizer->before, id);
    }
    return stc_heap_status(&tokenizer->heap);
}
