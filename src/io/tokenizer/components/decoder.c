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
    stc_step_chain *steps;            // NULL unless it decodes in steps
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

static stc_status put_token(stc_decoder *decoder, const char *spelling) {
    const stc_tokenizer *tokenizer = decoder->tokenizer;
    if (tokenizer->decoding == STC_DECODE_BYTES)
        return put_byte_level(&decoder->bytes, spelling);
    if (tokenizer->decoding == STC_DECODE_IN_STEPS)
        return stc_step_chain_feed(decoder->steps, spelling);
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
    if (tokenizer->decoding != STC_DECODE_IN_STEPS)
        return STC_OK;
    stc_status status =
        stc_step_chain_create(tokenizer, &(*out_decoder)->bytes, &(*out_decoder)->steps);
    if (status) {
        stc_decoder_destroy(*out_decoder);
        *out_decoder = NULL;
    }
    return status;
}

void stc_decoder_destroy(stc_decoder *decoder) {
    if (!decoder)
        return;
    stc_step_chain_destroy(decoder->steps);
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

// The steps give whole characters, so `bytes` is empty between calls, and serves as scratch.
static stc_status clean_up_text(stc_decoder *decoder, bool last) {
    for (int index = 0; index < STC_COUNT(cleanups); index++) {
        stc_buffer text = decoder->text;
        STC_TRY(clean_up(cleanups[index], &decoder->matched[index], last, &text, &decoder->bytes));
        decoder->text = decoder->bytes;
        decoder->bytes = (stc_buffer){text.bytes, 0, text.capacity};
    }
    return STC_OK;
}

// With `releases`, no whole character is held back for the sake of later tokens.
static stc_status give_text(stc_decoder *decoder, bool releases, bool last, const char **out_text,
                            int64_t *out_size) {
    if (decoder->steps && releases)
        STC_TRY(stc_step_chain_flush(decoder->steps, last));
    STC_TRY(flush_bytes(decoder, last));
    if (decoder->steps && decoder->tokenizer->cleans_up_spaces)
        STC_TRY(clean_up_text(decoder, releases));
    decoder->begun = decoder->begun && !last;
    *out_text = decoder->text.bytes;
    *out_size = decoder->text.size;
    return STC_OK;
}

stc_status stc_decoder_feed(stc_decoder *decoder, const int32_t *ids, int64_t count, bool last,
                            const char **out_text, int64_t *out_size) {
    const stc_tokenizer *tokenizer = decoder->tokenizer;
    *out_text = "";
    *out_size = 0;
    for (int64_t index = 0; index < count; index++) {
        if (!stc_tokenizer_spelling(tokenizer, ids[index]))
            continue;
        const stc_token_entry *token = &tokenizer->entries[ids[index]];
        // The package looks for what a token decodes to, and so misses one that normalizing alters.
        if (decoder->skips_special && token->special &&
            strcmp(token->spelling, token->content) == 0)
            continue;
        STC_TRY(put_token(decoder, token->spelling));
        decoder->begun = true;
    }
    return give_text(decoder, last, last, out_text, out_size);
}

stc_status stc_decoder_flush(stc_decoder *decoder, const char **out_text, int64_t *out_size) {
    *out_text = "";
    *out_size = 0;
    return give_text(decoder, true, false, out_text, out_size);
}

// ---- Loading ----

stc_status stc_decoding_choose(stc_tokenizer *tokenizer, stc_decoding decoding) {
    STC_REQUIRE(tokenizer->decoding == STC_DECODE_SPACED ||
                    (tokenizer->decoding == decoding && decoding == STC_DECODE_IN_STEPS),
                "ByteLevel or WordPiece in a Sequence with other decoders is not implemented");
    tokenizer->decoding = decoding;
    return STC_OK;
}

static stc_status load_byte_level(stc_tokenizer *tokenizer, const json_t *object) {
    (void)object;
    return stc_decoding_choose(tokenizer, STC_DECODE_BYTES);
}

static stc_status load_wordpiece(stc_tokenizer *tokenizer, const json_t *object) {
    const char *prefix = "##";
    STC_TRY(stc_decoding_choose(tokenizer, STC_DECODE_WORD_PIECES));
    tokenizer->tidies_spaces = true;
    STC_TRY(stc_field_string(object, "prefix", &prefix));
    STC_TRY(stc_field_flag(object, "cleanup", &tokenizer->tidies_spaces));
    tokenizer->continuation_prefix = stc_heap_string(&tokenizer->heap, prefix);
    return stc_heap_status(&tokenizer->heap);
}

const stc_component stc_decoders[] = {
    {"ByteFallback", stc_byte_fallback_step_load},
    {"ByteLevel", load_byte_level},
    {"Fuse", stc_fuse_step_load},
    {"Metaspace", stc_metaspace_step_load},
    {"Replace", stc_replace_step_load},
    {"Strip", stc_strip_step_load},
    {"WordPiece", load_wordpiece},
    {0},
};
