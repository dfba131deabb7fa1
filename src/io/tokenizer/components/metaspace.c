// SentencePiece's way with spaces: each becomes a visible character, with which a word starts.
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"

#include <string.h>

stc_status stc_metaspace_read(const json_t *object, stc_metaspace *settings) {
    static const char *const schemes[] = {"always", "first", "never"};
    const char *replacement = STC_METASPACE, *scheme = NULL;
    bool prepends = true;
    *settings = (stc_metaspace){.splits = true};
    STC_TRY(stc_field_string(object, "replacement", &replacement));
    STC_TRY(stc_field_flag(object, "add_prefix_space", &prepends));
    STC_TRY(stc_field_string(object, "prepend_scheme", &scheme));
    STC_TRY(stc_field_flag(object, "split", &settings->splits));

    settings->size = (int64_t)strlen(replacement);
    STC_REQUIRE(settings->size && stc_utf8_measure(replacement, settings->size) == settings->size,
                "\"replacement\" must be one character");
    memcpy(settings->replacement, replacement, (size_t)settings->size);
    scheme = scheme ? scheme : prepends ? "always" : "never";
    while (settings->scheme < STC_PREPEND_NEVER && strcmp(scheme, schemes[settings->scheme]) != 0)
        settings->scheme++;
    STC_REQUIRE(strcmp(scheme, schemes[settings->scheme]) == 0,
                "\"prepend_scheme\" must be always, first or never, not \"%.60s\"", scheme);
    STC_REQUIRE(prepends || settings->scheme == STC_PREPEND_NEVER,
                "\"add_prefix_space\" is false, but \"prepend_scheme\" is %s", scheme);
    return STC_OK;
}

// The size of the space or the replacement at `at`, or 0.
static int64_t space_at(const stc_metaspace *self, stc_text_part part, int64_t at) {
    if (part.text[at] == ' ')
        return 1;
    bool found = part.text[at] == self->replacement[0] && part.size - at >= self->size &&
                 memcmp(part.text + at, self->replacement, (size_t)self->size) == 0;
    return found ? self->size : 0;
}

static stc_status mark_spaces(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const stc_metaspace *self = instance->filter.settings;
    bool prepends = self->scheme == STC_PREPEND_ALWAYS ||
                    (self->scheme == STC_PREPEND_FIRST && !*instance->past_added_token);
    instance->scratch.size = 0;
    if (prepends && !instance->state.begun && !space_at(self, part, 0))
        STC_TRY(stc_filter_gather(instance, self->replacement, self->size));
    int64_t start = 0;
    for (int64_t at = 0; at < *used; at++) {
        int64_t size = space_at(self, part, at);
        if (!size)
            continue;
        STC_TRY(stc_filter_gather(instance, part.text + start, at - start));
        if (self->splits)
            STC_TRY(stc_filter_flush(instance, true));
        STC_TRY(stc_filter_gather(instance, self->replacement, self->size));
        start = at + size;
    }
    STC_TRY(stc_filter_gather(instance, part.text + start, part.size - start));
    return stc_filter_flush(instance, part.ends);
}

stc_status stc_metaspace_load(stc_tokenizer *tokenizer, const json_t *object) {
    stc_metaspace *self = STC_NEW(&tokenizer->heap, stc_metaspace, 1);
    if (!self)
        return stc_out_of_memory();
    STC_TRY(stc_metaspace_read(object, self));
    // The package asks whether a piece starts at offset 0 of the text, and we keep no offsets.
    STC_REQUIRE(self->scheme != STC_PREPEND_FIRST ||
                    (!tokenizer->hides_start && strcmp(self->replacement, STC_METASPACE) == 0),
                "the \"prepend_scheme\" first is implemented only for " STC_METASPACE
                ", and not after a step that may split a text or drop its start");
    STC_TRY(stc_tokenizer_allow_growth(tokenizer, self->size + 1));
    tokenizer->hides_start = true;
    return stc_tokenizer_add_prefix_filter(tokenizer, mark_spaces, self);
}
