#include "io/data/stream/text_reader.h"

#include <string.h>

// Of more bytes than a piece takes: whole lines, or else whole characters.
static int64_t size_of_piece(const uint8_t *bytes) {
    const uint8_t *last = memrchr(bytes, '\n', STC_TEXT_PIECE_BYTES);
    int64_t size = STC_TEXT_PIECE_BYTES;
    while (size > STC_TEXT_PIECE_BYTES - 3 && (bytes[size] & 0xc0) == 0x80)
        size--;
    return last ? last + 1 - bytes : size;
}

static stc_status queue_windows(stc_text_queue *queue, stc_text *text, stc_text_piece piece) {
    for (int64_t used = 0; !piece.is_last;) {
        const uint8_t *bytes = text->bytes + used;
        bool is_short = text->size - used <= STC_TEXT_PIECE_BYTES;
        if (is_short && !text->ended) {
            STC_TRY(stc_report_reading(queue->context, text->offset));
            STC_TRY(stc_text_slide(text, used));
            used = 0;
            continue;
        }
        piece.is_last = is_short;
        piece.size = is_short ? text->size - used : size_of_piece(bytes);
        STC_TRY(stc_text_queue_add(queue, piece, (const char *)bytes));
        piece.line += stc_count_line_ends(bytes, piece.size);
        piece.offset += piece.size;
        used += piece.size;
    }
    return stc_report_reading(queue->context, text->offset);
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

static stc_status encode(stc_text_queue *queue, stc_text *text) {
    const stc_dataset_options *options = queue->context->options;
    STC_TRY(stc_status_wrap(stc_need_tokenizer(options, "text"), "%s", text->file.path));
    stc_text_piece first = {queue->context->file, .framing = framing_of(options, text), .line = 1};
    return queue_windows(queue, text, first);
}

// Under the byte tokenizer, a clean file is its own token file. Small ones are not worth opening
// again for each row.
stc_status stc_append_text_file(stc_text_queue *queue, stc_text *text) {
    const stc_open_context *context = queue->context;
    const stc_dataset_options *options = context->options;
    if (text->ended || text->altered || !options->tokenizer ||
        !stc_tokenizer_is_bytes(options->tokenizer) || options->vocabulary < STC_BYTE_TOKENS)
        return encode(queue, text);
    while (!text->altered && !text->ended) {
        STC_TRY(stc_text_slide(text, text->size));
        STC_TRY(stc_report_reading(context, text->offset));
    }
    if (!text->altered) {
        STC_TRY(stc_text_queue_flush(queue));
        return stc_id_stream_refer(queue->stream, context->heap, context->file,
                                   (stc_token_array){.count = text->file.size, .width = 1});
    }
    const char *path = text->file.path;
    stc_text_close(text);
    STC_TRY(stc_text_begin(path, text));
    return encode(queue, text);
}

stc_status stc_append_end_of_text(stc_text_queue *queue) {
    const stc_open_context *context = queue->context;
    const stc_tokenizer *tokenizer = context->options->tokenizer;
    int32_t end = tokenizer ? stc_tokenizer_role(tokenizer, STC_TOKEN_END) : STC_NO_TOKEN;
    if (end == STC_NO_TOKEN)
        return STC_OK;
    STC_TRY(stc_status_wrap(stc_check_vocabulary(context->options, &end, 1), "between two files"));
    return stc_text_queue_add(queue, (stc_text_piece){.token = end}, NULL);
}
