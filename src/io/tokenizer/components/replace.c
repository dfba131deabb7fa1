// The normalizers that add or rewrite runs of characters: Prepend, Replace and Strip.
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/unicode/unicode.h"

#include <string.h>

static stc_status prepend(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const char *prefix = instance->filter.settings;
    if (!instance->state.begun)
        STC_TRY(stc_filter_emit(instance, prefix, 0, (int64_t)strlen(prefix), false));
    return stc_filter_emit(instance, part.text, 0, *used, part.ends);
}

stc_status stc_prepend_load(stc_tokenizer *tokenizer, const json_t *object) {
    const char *prefix = NULL;
    STC_TRY(stc_field_string(object, "prepend", &prefix));
    STC_REQUIRE(prefix, "there is no \"prepend\" to put before the text");
    STC_TRY(stc_tokenizer_allow_growth(tokenizer, (int64_t)strlen(prefix) + 1));
    tokenizer->has_prepend = true;
    return stc_tokenizer_add_prefix_filter(tokenizer, prepend,
                                           stc_heap_string(&tokenizer->heap, prefix));
}

typedef struct replacer {
    const stc_pattern *pattern;
    const char *content;
    int64_t size;
} replacer;

static stc_status replace(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const replacer *self = instance->filter.settings;
    if (!instance->matcher)
        STC_TRY(stc_matcher_create(self->pattern, &instance->matcher));
    instance->scratch.size = 0;
    for (int64_t at = 0;;) {
        stc_match match = {false, at, at};
        if (at < part.size)
            STC_TRY(
                stc_matcher_find(instance->matcher, part.text, part.size, at, part.ends, &match));
        STC_TRY(stc_filter_gather(instance, part.text + at, match.start - at));
        if (!match.found) {
            *used = match.start;
            return stc_filter_flush(instance, part.ends);
        }
        STC_TRY(stc_filter_gather(instance, self->content, self->size));
        at = match.end;
    }
}

stc_status stc_replace_load(stc_tokenizer *tokenizer, const json_t *object) {
    const char *content = NULL;
    replacer *self = STC_NEW(&tokenizer->heap, replacer, 1);
    if (!self)
        return stc_out_of_memory();
    STC_TRY(stc_field_string(object, "content", &content));
    STC_REQUIRE(content, "there is no \"content\" to put in place of the pattern");
    STC_TRY(stc_tokenizer_load_pattern(tokenizer, object, &self->pattern));
    self->content = stc_heap_string(&tokenizer->heap, content);
    self->size = (int64_t)strlen(content);
    STC_TRY(stc_tokenizer_allow_growth(tokenizer, self->size));
    tokenizer->has_replace = true;
    tokenizer->hides_start |= strcmp(content, " ") != 0 && strcmp(content, STC_METASPACE) != 0;
    return stc_tokenizer_add_filter(tokenizer, replace, self);
}

typedef struct stripper {
    bool left, right;
} stripper;

static stc_status strip(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const stripper *self = instance->filter.settings;
    bool at_start = self->left && !instance->state.last_kind;
    int64_t start = at_start ? stc_end_of_space(part.text, 0, part.size) : 0;
    int64_t end = self->right ? stc_start_of_space(part.text, part.size, start) : part.size;
    instance->state.last_kind |= start < part.size;
    *used = part.ends ? part.size : end;
    return stc_filter_emit(instance, part.text, start, end, part.ends);
}

stc_status stc_strip_load(stc_tokenizer *tokenizer, const json_t *object) {
    stripper *self = STC_NEW(&tokenizer->heap, stripper, 1);
    if (!self)
        return stc_out_of_memory();
    *self = (stripper){true, true};
    STC_TRY(stc_field_flag(object, "strip_left", &self->left));
    STC_TRY(stc_field_flag(object, "strip_right", &self->right));
    tokenizer->hides_start |= self->left;
    return stc_tokenizer_add_filter(tokenizer, strip, self);
}
