#include "base/integer.h"
#include "base/memory.h"
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"

#include <inttypes.h>
#include <string.h>

// Text enters the chain in slices, so that the filters' copies of it stay small and in cache.
enum { SLICE_BYTES = 32 << 10 };

// The first instance checks the text's encoding, and the tokenizer's filters follow.
struct stc_encoder {
    const stc_tokenizer *tokenizer;
    stc_token_frame frame;
    int64_t fed_bytes; // of this text
    bool opened;       // the frame's first half is out
    bool past_added_token;
    int instance_count;
    stc_filter_instance instances[];
};

// The only filter whose parts may stop within a character.
static stc_status check_encoding(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const stc_encoder *encoder = instance->filter.settings;
    if (!encoder->tokenizer->ids_are_bytes)
        *used = stc_utf8_valid_size(part.text, part.size);
    int64_t rest = part.size - *used;
    STC_REQUIRE(rest == 0 || (!part.ends && stc_utf8_measure(part.text + *used, rest) == 0),
                "the text is not UTF-8: byte 0x%02x at offset %" PRId64
                " starts no character; convert it, as with iconv",
                (uint8_t)part.text[*used], encoder->fed_bytes - rest);
    return stc_filter_emit(instance, part.text, 0, *used, part.ends);
}

stc_status stc_encoder_create(const stc_tokenizer *tokenizer, stc_framing framing,
                              stc_encoder **out_encoder) {
    int count = 1 + tokenizer->filters.count;
    stc_encoder *encoder =
        stc_allocate(1, sizeof *encoder + (size_t)count * sizeof(stc_filter_instance));
    *out_encoder = encoder;
    if (!encoder)
        return stc_out_of_memory();
    encoder->tokenizer = tokenizer;
    if (framing == STC_FRAMED)
        encoder->frame = stc_tokenizer_frame(tokenizer);
    encoder->instance_count = count;
    encoder->instances[0].filter = (stc_filter){check_encoding, encoder};
    for (int index = 1; index < count; index++) {
        encoder->instances[index].filter = tokenizer->filters.items[index - 1];
        encoder->instances[index].past_added_token = &encoder->past_added_token;
    }
    return STC_OK;
}

void stc_encoder_destroy(stc_encoder *encoder) {
    for (int index = 0; encoder && index < encoder->instance_count; index++)
        stc_filter_instance_clear(&encoder->instances[index]);
    stc_free(encoder);
}

void stc_encoder_omit_prefix(stc_encoder *encoder) {
    for (int index = 1; index < encoder->instance_count; index++)
        encoder->instances[index].state.begun =
            encoder->tokenizer->prefix_filters >> (index - 1) & 1;
}

static void restart(stc_encoder *encoder) {
    encoder->fed_bytes = 0;
    encoder->opened = encoder->past_added_token = false;
    for (int index = 0; index < encoder->instance_count; index++) {
        encoder->instances[index].held.size = 0;
        encoder->instances[index].state = (stc_filter_state){0};
    }
}

static stc_status feed(stc_encoder *encoder, const char *piece, int64_t size, bool last,
                       stc_tokens *tokens) {
    STC_REQUIRE(size >= 0, "a text cannot have %" PRId64 " bytes", size);
    for (int index = 0; index < encoder->instance_count; index++)
        encoder->instances[index].tokens = tokens;
    if (!encoder->opened)
        STC_TRY(stc_tokens_append(tokens, encoder->frame.before, encoder->frame.before_count));
    encoder->opened = true;
    do {
        int64_t slice = stc_min(size, SLICE_BYTES);
        encoder->fed_bytes += slice;
        size -= slice;
        STC_TRY(
            stc_filter_feed(encoder->instances, (stc_text_part){piece, slice, last && size == 0}));
        piece += slice;
    } while (size > 0);
    return stc_tokens_append(tokens, encoder->frame.after, last ? encoder->frame.after_count : 0);
}

stc_status stc_encoder_feed(stc_encoder *encoder, const char *piece, int64_t size, bool last,
                            stc_tokens *tokens) {
    int64_t count = tokens->count;
    stc_status status = feed(encoder, size ? piece : "", size, last, tokens);
    if (status)
        tokens->count = count;
    if (status || last)
        restart(encoder);
    return status;
}

stc_status stc_encoder_copy(const stc_encoder *encoder, stc_encoder *copy) {
    copy->fed_bytes = encoder->fed_bytes;
    copy->opened = encoder->opened;
    copy->past_added_token = encoder->past_added_token;
    for (int index = 0; index < encoder->instance_count; index++) {
        const stc_filter_instance *instance = &encoder->instances[index];
        copy->instances[index].state = instance->state;
        STC_TRY(stc_buffer_append(&copy->instances[index].held, instance->held.bytes,
                                  instance->held.size));
    }
    return STC_OK;
}

stc_status stc_encoder_peek(const stc_encoder *encoder, stc_encoder *scratch, stc_tokens *tokens) {
    STC_TRY(stc_encoder_copy(encoder, scratch));
    return stc_encoder_feed(scratch, "", 0, true, tokens);
}

// ---- Parts of one text on several encoders ----

void stc_encoder_skip(stc_encoder *encoder, int64_t size) {
    encoder->fed_bytes = size;
    encoder->opened = encoder->past_added_token = true;
}

// A filter may be waiting for more text before it looks again, which depends on earlier parts.
static stc_status catch_up(stc_filter_instance *instance) {
    if (instance->held.size == instance->state.shown_size || instance->held.size > SLICE_BYTES)
        return STC_OK;
    stc_buffer held = instance->held;
    instance->held = (stc_buffer){0};
    stc_status status = stc_filter_feed(instance, (stc_text_part){held.bytes, held.size, false});
    stc_buffer_clear(&held);
    return status;
}

stc_status stc_encoder_feed_eagerly(stc_encoder *encoder, const char *piece, int64_t size,
                                    bool last, stc_tokens *tokens) {
    int64_t count = tokens->count + (encoder->opened ? 0 : encoder->frame.before_count);
    STC_TRY(stc_encoder_feed(encoder, piece, size, last, tokens));
    for (int index = 0; index < encoder->instance_count; index++)
        STC_TRY(catch_up(&encoder->instances[index]));
    // That only tells whether the text's start lies behind, which any id shows as well.
    encoder->past_added_token |= !last && tokens->count > count;
    return STC_OK;
}

static bool same_state(stc_filter_state one, stc_filter_state other) {
    _Static_assert(sizeof one == 5 * sizeof(int64_t), "compare the new field too");
    return one.begun == other.begun && one.shown_size == other.shown_size &&
           one.search_start == other.search_start && one.text_start == other.text_start &&
           one.last_kind == other.last_kind;
}

bool stc_encoder_equal(const stc_encoder *one, const stc_encoder *other) {
    for (int index = 0; index < one->instance_count; index++) {
        const stc_filter_instance *a = &one->instances[index], *b = &other->instances[index];
        if (!same_state(a->state, b->state) || a->held.size != b->held.size ||
            (a->held.size && memcmp(a->held.bytes, b->held.bytes, (size_t)a->held.size) != 0))
            return false;
    }
    return one->opened == other->opened && one->past_added_token == other->past_added_token;
}

// ---- A whole text ----

stc_status stc_tokenizer_encode(const stc_tokenizer *tokenizer, const char *text, int64_t size,
                                stc_framing framing, stc_tokens *tokens) {
    stc_encoder *encoder = NULL;
    STC_TRY(stc_encoder_create(tokenizer, framing, &encoder));
    stc_status status = stc_encoder_feed(encoder, text, size, true, tokens);
    stc_encoder_destroy(encoder);
    return status;
}
