#include "io/data/stream/stream.h"

#include "base/integer.h"

#include <inttypes.h>

enum { STAGED_BYTES = 64 << 10 };

static stc_status add_extent(stc_id_stream *stream, stc_heap *heap, stc_stream_extent added) {
    added.first_token = stream->tokens;
    stream->tokens += added.array.count;
    (void)STC_PUSH(heap, &stream->extents, added);
    return stc_heap_status(heap);
}

stc_status stc_id_stream_refer(stc_id_stream *stream, stc_heap *heap, const stc_source_file *file,
                               stc_token_array array) {
    return add_extent(stream, heap, (stc_stream_extent){.file = file, .array = array});
}

stc_status stc_id_stream_append(stc_id_stream *stream, stc_heap *heap, int32_t *ids,
                                int64_t count) {
    int width = stc_token_width(stc_tokenizer_size(stream->options->tokenizer));
    int last = stream->extents.count - 1;
    if (!count)
        return STC_OK;
    if (last < 0 || stream->extents.items[last].file)
        STC_TRY(
            add_extent(stream, heap, (stc_stream_extent){.array = {stream->spill.size, 0, width}}));
    stream->extents.items[stream->extents.count - 1].array.count += count;
    stream->tokens += count;
    stc_narrow_tokens(ids, count, width);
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

static int extent_of(const stc_id_stream *stream, int64_t token) {
    int low = 0;
    for (int high = stream->extents.count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        if (stream->extents.items[middle].first_token <= token)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static stc_status read_bytes(const stc_id_stream *stream, stc_cursor *cursor, int index,
                             int64_t offset, int64_t size, void *out_data) {
    const stc_stream_extent *from = &stream->extents.items[index];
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

static stc_status refuse_token(const stc_id_stream *stream, const stc_stream_extent *from,
                               int64_t offset, const int32_t *ids) {
    for (; (uint32_t)*ids < stream->options->vocabulary; ids++)
        offset += from->array.width;
    return stc_status_wrap(stc_check_vocabulary(stream->options, ids, 1), "%s, offset %" PRId64,
                           from->file ? from->file->path : "the tokenized text", offset);
}

stc_status stc_id_stream_read(const stc_id_stream *stream, stc_cursor *cursor, int64_t first,
                              int64_t count, int32_t *out_ids) {
    uint8_t staged[STAGED_BYTES];
    for (int64_t done = 0; done < count;) {
        int index = extent_of(stream, first + done);
        const stc_stream_extent *from = &stream->extents.items[index];
        int width = from->array.width;
        int64_t within = first + done - from->first_token;
        int64_t offset = from->array.offset + within * width;
        int64_t taken =
            stc_min(stc_min(count - done, from->array.count - within), STAGED_BYTES / width);
        STC_TRY(read_bytes(stream, cursor, index, offset, taken * width, staged));
        if (stc_widen_tokens(staged, taken, width, out_ids + done) >= stream->options->vocabulary)
            return refuse_token(stream, from, offset, out_ids + done);
        done += taken;
    }
    return STC_OK;
}
