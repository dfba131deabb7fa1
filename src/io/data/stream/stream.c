#include "io/data/stream/stream.h"

#include "base/integer.h"

#include <inttypes.h>

enum { STAGED_BYTES = 64 << 10 };

static stc_status add_stretch(stc_id_stream *stream, stc_heap *heap, stc_stretch added) {
    added.first_token = stream->tokens;
    stream->tokens += added.packing.count;
    (void)STC_PUSH(heap, &stream->stretches, added);
    return stc_heap_status(heap);
}

stc_status stc_id_stream_refer(stc_id_stream *stream, stc_heap *heap, const stc_source_file *file,
                               stc_packing packing) {
    return add_stretch(stream, heap, (stc_stretch){.file = file, .packing = packing});
}

stc_status stc_id_stream_append(stc_id_stream *stream, stc_heap *heap, int32_t *ids,
                                int64_t count) {
    int width = stc_token_width(stc_tokenizer_size(stream->options->tokenizer));
    int last = stream->stretches.count - 1;
    if (!count)
        return STC_OK;
    if (last < 0 || stream->stretches.items[last].file)
        STC_TRY(
            add_stretch(stream, heap, (stc_stretch){.packing = {stream->spill.size, 0, width}}));
    stream->stretches.items[stream->stretches.count - 1].packing.count += count;
    stream->tokens += count;
    stc_pack_tokens(ids, count, width);
    return stc_spill_append(&stream->spill, ids, count * width);
}

void stc_id_stream_clear(stc_id_stream *stream) {
    stc_spill_clear(&stream->spill);
    *stream = (stc_id_stream){0};
}

void stc_cursor_close(stc_cursor *cursor) {
    for (int index = 0; index < STC_COUNT(cursor->files); index++)
        stc_reader_close(&cursor->files[index]);
}

static int stretch_holding(const stc_id_stream *stream, int64_t token) {
    int low = 0;
    for (int high = stream->stretches.count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        if (stream->stretches.items[middle].first_token <= token)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static stc_status read_bytes(const stc_id_stream *stream, stc_cursor *cursor, int index,
                             int64_t offset, int64_t size, void *out_data) {
    const stc_stretch *from = &stream->stretches.items[index];
    if (!from->file)
        return stc_spill_read(&stream->spill, offset, size, out_data);
    const stc_reader *reader = &from->file->reader;
    if (!reader->path) {
        stc_reader *own = &cursor->files[index % STC_COUNT(cursor->files)];
        if (own->path != from->file->path) {
            stc_reader_close(own);
            STC_TRY(stc_reader_open(from->file->path, own));
        }
        reader = own;
    }
    stc_status unread = stc_reader_read(reader, offset, size, out_data);
    stc_status status = stc_source_file_check(from->file, reader);
    stc_keep_first(&status, unread);
    return status;
}

static stc_status refuse_token(const stc_id_stream *stream, const stc_stretch *from, int64_t offset,
                               const int32_t *ids) {
    for (; (uint32_t)*ids < stream->options->vocabulary; ids++)
        offset += from->packing.width;
    return stc_status_wrap(stc_check_vocabulary(stream->options, ids, 1), "%s, offset %" PRId64,
                           from->file ? from->file->path : "the tokenized text", offset);
}

stc_status stc_id_stream_read(const stc_id_stream *stream, stc_cursor *cursor, int64_t first,
                              int64_t count, int32_t *out_ids) {
    uint8_t staged[STAGED_BYTES];
    for (int64_t done = 0; done < count;) {
        int index = stretch_holding(stream, first + done);
        const stc_stretch *from = &stream->stretches.items[index];
        int width = from->packing.width;
        int64_t within = first + done - from->first_token;
        int64_t offset = from->packing.offset + within * width;
        int64_t taken =
            stc_min(stc_min(count - done, from->packing.count - within), STAGED_BYTES / width);
        STC_TRY(read_bytes(stream, cursor, index, offset, taken * width, staged));
        if (stc_unpack_tokens(staged, taken, width, out_ids + done) >= stream->options->vocabulary)
            return refuse_token(stream, from, offset, out_ids + done);
        done += taken;
    }
    return STC_OK;
}
