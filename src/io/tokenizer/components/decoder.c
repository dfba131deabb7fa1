#include "base/memory.h"
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/unicode/unicode.h"

#include <stdlib.h>
#include <string.h>

// What transformers replaces in a whole text if the config asks it to, one rule after another.
static const struct cleanup {
    const char *loose, *tidy;
} cleanups[] = {
    {" .", "."},     {" ?", "?"},   {" !", "!"},   {" ,", ","},     {" ' ", "'"},
    {" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
};

struct stc_decoder {
    const stc_tokenizer *tokenizer;
    bool skips_special;
    bool begun;       // the text has had a token
    stc_buffer bytes; // between calls, the start of a character
    stc_buffer text;
    int matched[STC_COUNT(cleanups)]; // bytes at the text's end that each rule holds back
};

// ---- One token's bytes ----

// A spelling with a character that stands for no byte, as an added token may have, is its own text.
static stc_status put_byte_level(stc_buffer *bytes, const char *spelling) {
    int64_t size = (int64_t)strlen(spelling), start = bytes->size;
    STC_TRY(stc_buffer_reserve(bytes, size));
    for (int64_t at = 0; at < size;) {
        int byte = stc_byte_of_point(stc_utf8_next(spelling, &at));
        if (byte < 0) {
            bytes->size = start;
            return stc_buffer_append(bytes, spelling, size);
        }
        bytes->bytes[bytes->size++] = (char)byte;
    }
    return STC_OK;
}

// Drops the space before English punctuation and contractions, in the bytes from `start` on.
static void tidy_spaces(stc_buffer *bytes, int64_t start) {
    static const struct {
        const char *loose, *tidy;
    } rules[] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},     {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},   {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
    };
    bytes->bytes[bytes->size] = '\0';
    for (int index = 0; index < STC_COUNT(rules); index++) {
        size_t loose = strlen(rules[index].loose), tidy = strlen(rules[index].tidy);
        for (char *at = bytes->bytes + start; (at = strstr(at, rules[index].loose)); at += tidy) {
            memmove(mempcpy(at, rules[index].tidy, tidy), at + loose, strlen(at + loose) + 1);
            bytes->size -= (int64_t)(loose - tidy);
        }
    }
}

// As in the package, the first token loses all of its spaces, and not only one at its start.
static stc_status put_metaspaced(stc_decoder *decoder, const char *spelling) {
    const stc_metaspace *settings = &decoder->tokenizer->metaspace;
    bool keeps_spaces = decoder->begun || settings->scheme == STC_PREPEND_NEVER;
    for (const char *mark; (mark = strstr(spelling, settings->replacement));) {
        STC_TRY(stc_buffer_append(&decoder->bytes, spelling, mark - spelling));
        STC_TRY(stc_buffer_append(&decoder->bytes, " ", keeps_spaces));
        spelling = mark + settings->size;
    }
    return stc_buffer_append(&decoder->bytes, spelling, (int64_t)strlen(spelling));
}

static stc_status put_token(stc_decoder *decoder, const char *spelling) {
    const stc_tokenizer *tokenizer = decoder->tokenizer;
    if (tokenizer->decoding == STC_DECODE_BYTES)
        return put_byte_level(&decoder->bytes, spelling);
    if (tokenizer->decoding == STC_DECODE_METASPACE)
        return put_metaspaced(decoder, spelling);
    const char *prefix = tokenizer->continuation_prefix;
    int64_t start = decoder->bytes.size;
    if (decoder->begun && prefix && strncmp(spelling, prefix, strlen(prefix)) == 0)
        spelling += strlen(prefix);
    else if (decoder->begun)
        STC_TRY(stc_buffer_append(&decoder->bytes, " ", 1));
    STC_TRY(stc_buffer_append(&decoder->bytes, spelling, (int64_t)strlen(spelling)));
    if (tokenizer->tidies_spaces)
        tidy_spaces(&decoder->bytes, start);
    return STC_OK;
}

// ---- The stream ----

stc_status stc_decoder_create(const stc_tokenizer *tokenizer, bool skip_special,
                              stc_decoder **out_decoder) {
    *out_decoder = stc_allocate(1, sizeof **out_decoder);
    if (!*out_decoder)
        return stc_out_of_memory();
    **out_decoder = (stc_decoder){.tokenizer = tokenizer, .skips_special = skip_special};
    return STC_OK;
}

void stc_decoder_destroy(stc_decoder *decoder) {
    if (!decoder)
        return;
    stc_buffer_clear(&decoder->bytes);
    stc_buffer_clear(&decoder->text);
    stc_free(decoder);
}

// Moves the bytes to the text, but for a character that may yet be finished.
static stc_status flush_bytes(stc_decoder *decoder, bool last) {
    stc_buffer *bytes = &decoder->bytes, *text = &decoder->text;
    text->size = 0;
    STC_TRY(stc_buffer_reserve(text, 3 * bytes->size));
    char *out = text->bytes;
    int64_t at = 0;
    while (at < bytes->size) {
        int length = stc_utf8_measure(bytes->bytes + at, bytes->size - at);
        if (length == 0 && !last)
            break;
        out = length > 0 ? mempcpy(out, bytes->bytes + at, (size_t)length)
                         : stc_utf8_put(out, 0xfffd);
        at = length ? at + abs(length) : bytes->size;
    }
    *out = '\0';
    text->size = out - text->bytes;
    stc_buffer_drop_front(bytes, at);
    return STC_OK;
}

// Rewrites `from` into `to`. Every rule starts with a space, and has no other before its end.
static stc_status clean_up(struct cleanup rule, int *matched, bool last, const stc_buffer *from,
                           stc_buffer *to) {
    to->size = 0;
    STC_TRY(stc_buffer_reserve(to, *matched + from->size));
    char *out = to->bytes;
    for (int64_t at = 0; at < from->size; at++) {
        if (from->bytes[at] != rule.loose[*matched]) {
            out = mempcpy(out, rule.loose, (size_t)*matched);
            *matched = 0;
        }
        if (from->bytes[at] != rule.loose[*matched]) {
            *out++ = from->bytes[at];
        } else if (!rule.loose[++*matched]) {
            out = stpcpy(out, rule.tidy);
            *matched = 0;
        }
    }
    if (last) {
        out = mempcpy(out, rule.loose, (size_t)*matched);
        *matched = 0;
    }
    *out = '\0';
    to->size = out - to->bytes;
    return STC_OK;
}

// Metaspace's tokens are whole characters, so `bytes` is empty between calls, and serves as
// scratch.
static stc_status clean_up_text(stc_decoder *decoder, bool last) {
    for (int index = 0; index < STC_COUNT(cleanups); index++) {
        stc_buffer text = decoder->text;
        STC_TRY(clean_up(cleanups[index], &decoder->matched[index], last, &text, &decoder->bytes));
        decoder->text = decoder->bytes;
        decoder->bytes = (stc_buffer){text.bytes, 0, text.capacity};
    }
    return STC_OK;
}

stc_status stc_decoder_feed(stc_decoder *decoder, const int32_t *ids, int64_t count, bool last,
                            const char **out_text, int64_t *out_size) {
    *out_text = "";
    *out_size = 0;
    for (int64_t index = 0; index < count; index++) {
        const char *spelling = stc_tokenizer_spelling(decoder->tokenizer, ids[index]);
        if (!spelling ||
            (decoder->skips_special && stc_tokenizer_is_special(decoder->tokenizer, ids[index])))
            continue;
        STC_TRY(put_token(decoder, spelling));
        decoder->begun = true;
    }
    STC_TRY(flush_bytes(decoder, last));
    if (decoder->tokenizer->decoding == STC_DECODE_METASPACE &&
        decoder->tokenizer->cleans_up_spaces)
        STC_TRY(clean_up_text(decoder, last));
    decoder->begun = decoder->begun && !last;
    *out_text = decoder->text.bytes;
    *out_size = decoder->text.size;
    return STC_OK;
}

// ---- Loading ----

static stc_status load_byte_level(stc_tokenizer *tokenizer, const json_t *object) {
    (void)object;
    tokenizer->decoding = STC_DECODE_BYTES;
    return STC_OK;
}

static stc_status load_wordpiece(stc_tokenizer *tokenizer, const json_t *object) {
    const char *prefix = "##";
    tokenizer->decoding = STC_DECODE_WORD_PIECES;
    tokenizer->tidies_spaces = true;
    STC_TRY(stc_field_string(object, "prefix", &prefix));
    STC_TRY(stc_field_flag(object, "cleanup", &tokenizer->tidies_spaces));
    tokenizer->continuation_prefix = stc_heap_string(&tokenizer->heap, prefix);
    return stc_heap_status(&tokenizer->heap);
}

static stc_status load_metaspace(stc_tokenizer *tokenizer, const json_t *object) {
    tokenizer->decoding = STC_DECODE_METASPACE;
    return stc_metaspace_read(object, &tokenizer->metaspace);
}

const stc_component stc_decoders[] = {
    {"ByteLevel", load_byte_level},
    {"Metaspace", load_metaspace},
    {"WordPiece", load_wordpiece},
    {0},
};
