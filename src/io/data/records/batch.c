#include "io/data/records/batch.h"

#include "base/integer.h"
#include "io/data/files/source_file.h"
#include "io/data/formats/stored_row.h"

enum { CHUNKS_FOR_A_THREAD = 16 };

typedef struct stc_found_record {
    stc_raw_record raw; // these two have no pointers into the batch, whose arrays still move
    stc_record_view view;
    int64_t start; // in the batch's bytes
} found_record;

typedef struct stc_record_chunk {
    stc_encoded_record scratch;
    stc_tokens ids, labels, ends; // of its records, one after another
    int encoded;                  // how many of them
    stc_status status;            // of the next one
} chunk;

// ---- Filling ----

static stc_status add(stc_record_batch *batch, stc_raw_record raw) {
    if (!batch->chunks) {
        int count = CHUNKS_FOR_A_THREAD * stc_pool_workers(batch->context->pool);
        batch->chunks = STC_NEW(&batch->heap, chunk, count);
        STC_TRY(stc_heap_status(&batch->heap));
        batch->chunk_count = count;
    }
    found_record found = {raw, .start = batch->bytes.size};
    STC_TRY(stc_buffer_append(&batch->bytes, raw.bytes, raw.bytes ? raw.size : 0));
    return STC_PUSH(&batch->heap, &batch->found, found) ? STC_OK : stc_out_of_memory();
}

stc_status stc_record_batch_add(stc_record_batch *batch, stc_raw_record raw) {
    stc_status status = add(batch, raw);
    if (status)
        json_decref(raw.object);
    return status;
}

// ---- Encoding ----

static int start_of_chunk(const stc_record_batch *batch, int64_t index) {
    return (int)(batch->found.count * index / batch->chunk_count);
}

static stc_status encode_one(const stc_record_batch *batch, found_record *found, chunk *into) {
    stc_encoded_record *record = &into->scratch;
    stc_raw_record raw = found->raw;
    raw.bytes = raw.bytes ? batch->bytes.bytes + found->start : NULL;
    STC_TRY(stc_record_encode(&batch->records->rules, raw, record));
    found->view = (stc_record_view){.count = record->ids.count,
                                    .sequences = record->ends.count,
                                    .targets = record->targets,
                                    .dynamic_masks = record->dynamic_masks,
                                    .has_lengths = record->has_lengths,
                                    .is_overlong = record->is_overlong};
    STC_TRY(stc_tokens_append(&into->ids, record->ids.ids, record->ids.count));
    STC_TRY(stc_tokens_append(&into->labels, record->labels.ids, record->labels.count));
    STC_TRY(stc_tokens_append(&into->ends, record->ends.ids, record->ends.count));
    into->encoded++;
    return STC_OK;
}

void stc_record_batch_encode(stc_record_batch *batch) {
    for (int index; (index = batch->next_chunk++) < batch->chunk_count;) {
        chunk *self = &batch->chunks[index];
        int end = start_of_chunk(batch, index + 1);
        for (int at = start_of_chunk(batch, index); at < end && !self->status; at++) {
            found_record *found = &batch->found.items[at];
            self->status = encode_one(batch, found, self);
            json_decref(found->raw.object);
            found->raw.object = NULL;
        }
    }
}

// ---- Storing ----

static stc_record_place place_of(const stc_record_batch *batch, stc_raw_record raw) {
    return (stc_record_place){batch->context->file->path, raw.line, raw.number};
}

static stc_status store_record(const stc_record_batch *batch, const chunk *from, int64_t first,
                               const found_record *found, const int32_t *ends) {
    int32_t none = 0;
    stc_record_view record = found->view;
    record.ids = from->ids.count ? from->ids.ids + first : &none;
    record.labels = from->labels.count ? from->labels.ids + first : &none;
    record.ends = ends;
    stc_record_place place = place_of(batch, found->raw);
    return batch->context->options->format
               ? stc_stored_row_add(batch->records, batch->context->heap, place, record)
               : stc_records_add(batch->records, batch->context->heap, place, record);
}

static stc_status store_chunk(const stc_record_batch *batch, int index) {
    stc_records *records = batch->records;
    chunk *from = &batch->chunks[index];
    const found_record *found = batch->found.items + start_of_chunk(batch, index);
    const int32_t *ends = from->ends.ids;
    for (int64_t at = 0, first = 0; at < from->encoded; at++) {
        STC_TRY(store_record(batch, from, first, &found[at], ends));
        ends += found[at].view.sequences;
        first += found[at].view.count;
    }
    if (from->status)
        return stc_locate_record_error(place_of(batch, found[from->encoded].raw),
                                       stc_status_copy(from->status));
    from->ids.count = from->labels.count = from->ends.count = from->encoded = 0;
    records->longest_needed = stc_max(records->longest_needed, from->scratch.longest_needed);
    records->has_chats |= from->scratch.has_chats;
    return stc_records_ignore(records, batch->context->heap, from->scratch.ignored);
}

stc_status stc_record_batch_store(stc_record_batch *batch) {
    for (int index = 0; index < batch->chunk_count && batch->found.count; index++)
        STC_TRY(store_chunk(batch, index));
    batch->bytes.size = batch->found.count = 0;
    batch->next_chunk = 0;
    return stc_heap_status(batch->context->heap);
}

void stc_record_batch_clear(stc_record_batch *batch) {
    for (int index = 0; index < batch->found.count; index++)
        json_decref(batch->found.items[index].raw.object);
    for (int index = 0; index < batch->chunk_count; index++) {
        chunk *each = &batch->chunks[index];
        stc_encoded_record_clear(&each->scratch);
        stc_tokens_clear(&each->ids);
        stc_tokens_clear(&each->labels);
        stc_tokens_clear(&each->ends);
        stc_status_free(each->status);
    }
    stc_buffer_clear(&batch->bytes);
    stc_heap_clear(&batch->heap);
}
