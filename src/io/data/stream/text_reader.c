#include "io/data/stream/text_reader.h"

#include <inttypes.h>
#include <string.h>

// Takes the failure of the window's first `size` bytes, and finds the line that fails by itself.
static stc_status locate_failing_line(const stc_dataset_options *options, const stc_text *text,
                                      int64_t size, stc_status cause) {
    stc_tokens tokens = {0};
    stc_status found = STC_OK;
    int64_t line = text->line - 1;
    for (int64_t start = 0, length = 0; start < size && !found; start += length, line++) {
        const char *first = (const char *)text->bytes + start;
        const char *end = memchr(first, '\n', (size_t)(size - start));
        length = end ? end + 1 - first : size - start;
        tokens.count = 0;
        found = stc_tokenizer_encode(options->tokenizer, first, length, STC_BARE, &tokens);
        if (!found)
            found = stc_check_vocabulary(options, tokens.ids, tokens.count);
    }
    stc_tokens_clear(&tokens);
    if (!found)
        return stc_status_wrap(cause, "%s, from line %" PRId64 " on", text->file.path, text->line);
    stc_status_free(cause);
    return stc_status_wrap(found, "%s, line %" PRId64, text->file.path, line);
}

static int64_t whole_lines(const stc_text *text) {
    const uint8_t *last = text->ended ? NULL : memrchr(text->bytes, '\n', (size_t)text->size);
    return last ? last + 1 - text->bytes : text->size;
}

static stc_status encode_windows(stc_id_stream *stream, const stc_open_context *context,
                                 stc_text *text, stc_encoder *encoder, stc_tokens *tokens) {
    for (;;) {
        int64_t used = whole_lines(text);
        tokens->count = 0;
        stc_status status =
            stc_encoder_feed(encoder, (const char *)text->bytes, used, text->ended, tokens);
        if (!status)
            status = stc_check_vocabulary(context->options, tokens->ids, tokens->count);
        if (status)
            return locate_failing_line(context->options, text, used, status);
        STC_TRY(stc_id_stream_append(stream, context->heap, tokens->ids, tokens->count));
        STC_TRY(stc_report_reading(context, text->offset));
        if (text->ended)
            return STC_OK;
        STC_TRY(stc_text_slide(text, used));
    }
}

// A frame that only opens, as Llama's does, starts each file that does not spell it out itself. One
// that closes too belongs to rows.
static stc_framing framing_of(const stc_dataset_options *options, const stc_text *text) {
    stc_token_frame frame = stc_tokenizer_frame(options->tokenizer);
    if (options->masked || frame.after_count || !frame.before_count)
        return STC_BARE;
    const char *opening = stc_tokenizer_spelling(options->tokenizer, frame.before[0]);
    bool is_spelled = opening && strlen(opening) <= (size_t)text->size &&
                      memcmp(text->bytes, opening, strlen(opening)) == 0;
    return is_spelled ? STC_BARE : STC_FRAMED;
}

static stc_status encode(stc_id_stream *stream, const stc_open_context *context, stc_text *text) {
    const stc_dataset_options *options = context->options;
    STC_TRY(stc_status_wrap(stc_need_tokenizer(options, "text"), "%s", text->file.path));
    stc_encoder *encoder = NULL;
    STC_TRY(stc_encoder_create(options->tokenizer, framing_of(options, text), &encoder));
    stc_tokens tokens = {0};
    stc_status status = encode_windows(stream, context, text, encoder, &tokens);
    stc_tokens_clear(&tokens);
    stc_encoder_destroy(encoder);
    return status;
}

// Under the byte tokenizer, a clean file is its own token file. Small ones are not worth opening
// again for each row.
stc_status stc_append_text_file(stc_id_stream *stream, const stc_open_context *context,
                                stc_text *text) {
    const stc_dataset_options *options = context->options;
    if (text->ended || text->altered || !options->tokenizer ||
        !stc_tokenizer_is_bytes(options->tokenizer) || options->vocabulary < STC_BYTE_TOKENS)
        return encode(stream, context, text);
    while (!text->altered && !text->ended) {
        STC_TRY(stc_text_slide(text, text->size));
        STC_TRY(stc_report_reading(context, text->offset));
    }
    if (!text->altered)
        return stc_id_stream_refer(stream, context->heap, context->file,
                                   (stc_token_array){.count = text->file.size, .width = 1});
    const char *path = text->file.path;
    stc_text_close(text);
    STC_TRY(stc_text_begin(path, text));
    return encode(stream, context, text);
}

stc_status stc_append_end_of_text(stc_id_stream *stream, const stc_open_context *context) {
    const stc_tokenizer *tokenizer = context->options->tokenizer;
    int32_t end = tokenizer ? stc_tokenizer_role(tokenizer, STC_TOKEN_END) : STC_NO_TOKEN;
    if (end == STC_NO_TOKEN)
        return STC_OK;
    STC_TRY(stc_status_wrap(stc_check_vocabulary(context->options, &end, 1), "between two files"));
    return stc_id_stream_append(stream, context->heap, &end, 1);
}
