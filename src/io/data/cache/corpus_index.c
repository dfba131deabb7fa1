// One walk over the corpus serves both ways, so that they cannot part.
#include "io/data/cache/corpus_index.h"

#include "base/integer.h"

#include <string.h>

typedef struct walk {
    stc_corpus *corpus;
    stc_buffer *written; // NULL when it reads
    const char *unread;
    int64_t left;
} walk;

#define REQUIRE_SENSE(condition) STC_REQUIRE(condition, "the entry's index makes no sense")
#define TRANSFER(w, field) STC_TRY(transfer((w), &(field), sizeof(field)))

static stc_status transfer(walk *w, void *field, int64_t size) {
    if (w->written)
        return stc_buffer_append(w->written, field, size);
    REQUIRE_SENSE(size <= w->left);
    memcpy(field, w->unread, (size_t)size);
    w->unread += size;
    w->left -= size;
    return STC_OK;
}

// A number from 0 to `most`.
static stc_status transfer_count(walk *w, int64_t *count, int64_t most) {
    TRANSFER(w, *count);
    REQUIRE_SENSE(*count >= 0 && *count <= most);
    return STC_OK;
}

// What is read lives in the corpus's heap, behind `prefix`.
static stc_status transfer_text(walk *w, const char *prefix, const char **text) {
    size_t skipped = strlen(prefix);
    if (w->written)
        return stc_buffer_append(w->written, *text + skipped, (int64_t)strlen(*text + skipped) + 1);
    const char *end = memchr(w->unread, '\0', (size_t)w->left);
    REQUIRE_SENSE(end);
    int64_t size = end + 1 - w->unread;
    char *whole = STC_NEW(&w->corpus->heap, char, (int64_t)skipped + size);
    STC_TRY(stc_heap_status(&w->corpus->heap));
    *text = whole;
    return transfer(w, stpcpy(whole, prefix), size);
}

// ---- Places ----

// Of the files, the one with the longest path that a place starts with.
static int64_t file_of_place(const stc_corpus *corpus, const char *place) {
    int64_t found = -1;
    for (size_t index = 0, longest = 0; index < (size_t)corpus->file_count; index++) {
        size_t length = strlen(corpus->files[index].path);
        if (length > longest && strncmp(place, corpus->files[index].path, length) == 0) {
            found = (int64_t)index;
            longest = length;
        }
    }
    return found;
}

static stc_status transfer_place(walk *w, const char **place) {
    int64_t file = w->written ? file_of_place(w->corpus, *place) : 0;
    STC_TRY(transfer_count(w, &file, w->corpus->file_count - 1));
    return transfer_text(w, w->corpus->files[file].path, place);
}

// ---- The stream ----

static stc_status transfer_extent(walk *w, stc_stream_extent *extent) {
    stc_corpus *corpus = w->corpus;
    stc_token_array *array = &extent->array;
    int64_t number = extent->file ? extent->file - corpus->files + 1 : 0;
    STC_TRY(transfer_count(w, &number, corpus->file_count));
    extent->file = number ? &corpus->files[number - 1] : NULL;
    int64_t bytes = number ? extent->file->opened.st_size : corpus->stream.spill.size;
    TRANSFER(w, array->width);
    REQUIRE_SENSE(array->width == 1 || array->width == 2 || array->width == 4);
    STC_TRY(transfer_count(w, &array->offset, bytes));
    return transfer_count(w, &array->count, (bytes - array->offset) / array->width);
}

static stc_status transfer_stream(walk *w) {
    stc_id_stream *stream = &w->corpus->stream;
    int64_t count = stream->extents.count, tokens = 0;
    STC_TRY(transfer_count(w, &count, 2 * (int64_t)w->corpus->file_count));
    for (int index = 0; index < count; index++) {
        if (!w->written && !STC_PUSH(&w->corpus->heap, &stream->extents, (stc_stream_extent){0}))
            return stc_out_of_memory();
        stream->extents.items[index].first_token = tokens;
        STC_TRY(transfer_extent(w, &stream->extents.items[index]));
        tokens += stream->extents.items[index].array.count;
    }
    stream->tokens = tokens;
    TRANSFER(w, w->corpus->first_streamed);
    TRANSFER(w, w->corpus->last_streamed);
    return STC_OK;
}

// ---- The records ----

static stc_status transfer_ignored_keys(walk *w) {
    stc_names *keys = &w->corpus->records.ignored_keys;
    int64_t count = keys->count;
    STC_TRY(transfer_count(w, &count, STC_MOST_IGNORED_KEYS));
    for (int index = 0; index < count; index++) {
        if (!w->written && !STC_PUSH(&w->corpus->heap, keys, NULL))
            return stc_out_of_memory();
        STC_TRY(transfer_text(w, "", &keys->items[index]));
    }
    return STC_OK;
}

static stc_status transfer_places(walk *w) {
    stc_records *r = &w->corpus->records;
    stc_record_count *kinds[] = {&r->overlong, &r->continued, &r->unscored, &r->labelled,
                                 &r->prepacked};
    for (int index = 0; index < STC_COUNT(kinds); index++) {
        STC_TRY(transfer_count(w, &kinds[index]->count, INT64_MAX));
        if (kinds[index]->count)
            STC_TRY(transfer_place(w, &kinds[index]->first));
    }
    if (!r->longest_row)
        return STC_OK;
    stc_record_place place = r->longest_place;
    place.path = NULL;
    TRANSFER(w, place);
    place.path = r->longest_place.path;
    r->longest_place = place;
    return transfer_place(w, &r->longest_place.path);
}

static stc_status transfer_records(walk *w) {
    stc_records *r = &w->corpus->records;
    int64_t numbers = r->ids.size / (int64_t)sizeof(int32_t), has_chats = r->has_chats;
    STC_TRY(transfer_count(w, &r->count, r->entries.size / (int64_t)sizeof(stc_record_entry)));
    STC_TRY(transfer_count(w, &r->tokens, numbers));
    STC_TRY(transfer_count(w, &r->longest_row, numbers));
    TRANSFER(w, r->read);
    TRANSFER(w, r->longest_needed);
    TRANSFER(w, r->targets);
    TRANSFER(w, r->given_targets);
    TRANSFER(w, r->hidden_targets);
    TRANSFER(w, r->widths);
    TRANSFER(w, r->sources);
    TRANSFER(w, has_chats);
    r->has_chats = has_chats;
    STC_TRY(transfer_places(w));
    return transfer_ignored_keys(w);
}

// ---- The whole ----

void stc_corpus_parts(stc_corpus *corpus, stc_spill *out_parts[STC_CORPUS_PARTS]) {
    out_parts[0] = &corpus->stream.spill;
    out_parts[1] = &corpus->records.entries;
    out_parts[2] = &corpus->records.ids;
    out_parts[3] = &corpus->records.labels;
}

// The bulk lies from `offset` to `end`.
static stc_status transfer_corpus(walk *w, int64_t offset, int64_t end) {
    stc_corpus *corpus = w->corpus;
    stc_spill *parts[STC_CORPUS_PARTS];
    stc_corpus_parts(corpus, parts);
    for (int index = 0; index < STC_CORPUS_PARTS; index++) {
        STC_TRY(transfer_count(w, &parts[index]->size, end - offset));
        if (!w->written)
            *parts[index] = stc_spill_in_place(&corpus->cache_entry, offset, parts[index]->size);
        offset += parts[index]->size;
    }
    TRANSFER(w, corpus->known_digest);
    STC_TRY(transfer_stream(w));
    STC_TRY(transfer_records(w));
    REQUIRE_SENSE(w->written || (!w->left && offset == end));
    return STC_OK;
}

stc_status stc_corpus_index_write(stc_corpus *corpus, stc_buffer *index) {
    return transfer_corpus(&(walk){corpus, .written = index}, 0, INT64_MAX);
}

stc_status stc_corpus_index_read(stc_corpus *corpus, const stc_cache_entry *entry) {
    walk w = {corpus, .unread = entry->index.bytes, .left = entry->index.size};
    return transfer_corpus(&w, entry->bulk_offset, entry->file.reader.size);
}
