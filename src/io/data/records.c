// A window of the file at a time: one thread finds its records, all threads encode a share of them
// each, and one thread keeps them in order. So neither the result nor the first error depends on
// the count of threads.
#include "io/data/records.h"

#include <stagecoach/ops.h>

#include "base/integer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { SHARES = 32 };

typedef struct found_record {
    stc_raw_record raw;
    int64_t count; // of its tokens
    bool drawn;
} found_record;

typedef struct share {
    stc_record scratch;
    stc_tokens ids, labels; // of its records, one after another
    int encoded;            // how many of them
    stc_status status;      // of the next one
} share;

typedef struct reading {
    stc_records *records;
    const stc_intake *intake;
    stc_text text;
    stc_heap heap;
    STC_LIST(found_record) found;
    share shares[SHARES];
} reading;

// ---- Encoding ----

static int start_of_share(const reading *r, int64_t index) {
    return (int)(r->found.count * index / SHARES);
}

static stc_status encode_one(const reading *r, found_record *found, share *into) {
    stc_record *record = &into->scratch;
    STC_TRY(stc_record_encode(&r->records->rules, found->raw, record));
    found->count = record->ids.count;
    found->drawn = record->drawn;
    STC_TRY(stc_tokens_append(&into->ids, record->ids.ids, found->count));
    STC_TRY(stc_tokens_append(&into->labels, record->labels.ids, found->count));
    into->encoded++;
    return STC_OK;
}

static void encode_share(void *context, int64_t index, int worker) {
    (void)worker;
    reading *r = context;
    share *self = &r->shares[index];
    self->ids.count = self->labels.count = self->encoded = 0;
    for (int at = start_of_share(r, index); at < start_of_share(r, index + 1) && !self->status;
         at++)
        self->status = encode_one(r, &r->found.items[at], self);
}

// ---- Keeping ----

typedef struct place {
    char text[sizeof(stc_path) + 64];
} place;

static place place_of(const reading *r, stc_raw_record raw) {
    char number[32] = "";
    if (raw.number)
        snprintf(number, sizeof number, ", record %" PRId64, raw.number);
    place spelled;
    snprintf(spelled.text, sizeof spelled.text, "%s, line %" PRId64 "%s", r->text.file.path,
             raw.line, number);
    return spelled;
}

static void tally(const reading *r, stc_record_tally *kind, stc_raw_record raw) {
    if (!kind->count++)
        kind->first = stc_heap_string(r->intake->heap, place_of(r, raw).text);
}

// A record that was cut is a view of its first tokens.
typedef struct view {
    int32_t *ids, *labels;
    int64_t count;
    bool drawn;
} view;

// A masked model's row keeps the end of its frame, as BERT's [SEP].
static void cut(const stc_dataset_options *options, view *record, int64_t count) {
    stc_token_frame frame = {0};
    if (options->masked && options->tokenizer)
        frame = stc_tokenizer_frame(options->tokenizer);
    size_t size = (size_t)frame.after_count * sizeof(int32_t);
    int64_t from = record->count - frame.after_count;
    int64_t to = count - frame.after_count;
    if (size && to > 0 && memcmp(record->ids + from, frame.after, size) == 0) {
        memmove(record->ids + to, record->ids + from, size);
        memmove(record->labels + to, record->labels + from, size);
    }
    record->count = count;
}

static bool has_a_target(const stc_dataset_options *options, view record) {
    for (int64_t at = !options->masked; at < record.count; at++)
        if (record.drawn ? !stc_tokenizer_is_special(options->tokenizer, record.ids[at])
                         : record.labels[at] != STC_IGNORE)
            return true;
    return false;
}

static stc_status store(stc_records *records, view record) {
    stc_record_entry entry = {records->tokens, (int32_t)record.count, record.drawn};
    int64_t size = record.count * (int64_t)sizeof(int32_t);
    STC_TRY(stc_spill_append(&records->entries, &entry, sizeof entry));
    STC_TRY(stc_spill_append(&records->ids, record.ids, size));
    STC_TRY(stc_spill_append(&records->labels, record.labels, size));
    records->count++;
    records->tokens += record.count;
    return STC_OK;
}

static stc_status keep(const reading *r, stc_raw_record raw, view record) {
    stc_records *records = r->records;
    const stc_dataset_options *options = r->intake->options;
    int64_t shift = !options->masked; // a causal model's last token is only a target
    int64_t limit = options->row_length ? options->row_length : options->positions;
    if (record.count - shift > limit) {
        STC_REQUIRE(options->overlong != STC_OVERLONG_ERROR,
                    "%s: the record needs a row of %" PRId64 " tokens, but a row has at most "
                    "%" PRId64 "; allow longer rows, or have overlong records cut or dropped",
                    place_of(r, raw).text, record.count - shift, limit);
        tally(r, &records->overlong, raw);
        if (options->overlong == STC_OVERLONG_DROP)
            return STC_OK;
        cut(options, &record, limit + shift);
    }
    if (!has_a_target(options, record))
        tally(r, &records->unscored, raw);
    size_t size = (size_t)record.count * sizeof(int32_t);
    if (size && memcmp(record.ids, record.labels, size) != 0)
        tally(r, &records->labelled, raw);
    records->longest_row = stc_max(records->longest_row, record.count - shift);
    return store(records, record);
}

static stc_status keep_share(const reading *r, int index) {
    const share *from = &r->shares[index];
    const found_record *found = r->found.items + start_of_share(r, index);
    int64_t first = 0;
    for (int at = 0; at < from->encoded; first += found[at++].count) {
        view record = {.count = found[at].count, .drawn = found[at].drawn};
        if (record.count) {
            record.ids = from->ids.ids + first;
            record.labels = from->labels.ids + first;
        }
        STC_TRY(keep(r, found[at].raw, record));
    }
    if (!from->status)
        return STC_OK;
    return stc_status_wrap(stc_status_copy(from->status), "%s",
                           place_of(r, found[from->encoded].raw).text);
}

// ---- A file ----

static stc_status find_records(reading *r, stc_splitter *splitter) {
    for (r->found.count = 0;;) {
        stc_raw_record raw;
        STC_TRY(stc_splitter_next(splitter, &raw));
        if (!raw.size || !STC_PUSH(&r->heap, &r->found, (found_record){.raw = raw}))
            return stc_heap_status(&r->heap);
    }
}

// What the splitter objects to comes after the records that it found, and so does its error.
static stc_status read_window(reading *r, stc_splitter *splitter) {
    stc_status beyond = find_records(r, splitter);
    stc_status status = STC_OK;
    stc_pool_run(r->intake->pool, SHARES, encode_share, r);
    for (int index = 0; index < SHARES && r->found.count && !status; index++)
        status = keep_share(r, index);
    stc_keep_first(&status, beyond);
    return status;
}

static stc_status read_file(reading *r, const char *path) {
    STC_TRY(stc_text_begin(path, &r->text));
    for (stc_splitter splitter = {.text = &r->text};;) {
        STC_TRY(read_window(r, &splitter));
        STC_TRY(stc_intake_report(r->intake, r->text.offset));
        if (r->text.ended)
            return stc_heap_status(r->intake->heap);
        STC_TRY(stc_splitter_slide(&splitter));
    }
}

stc_status stc_records_append(stc_records *records, const stc_intake *intake, const char *path) {
    const stc_dataset_options *options = intake->options;
    stc_record_rules *rules = &records->rules;
    if (!rules->options && options->tokenizer)
        rules->why_no_chat = stc_chat_create(options->tokenizer, &options->chat, &rules->chat);
    rules->options = options;
    if (stc_status_code(rules->why_no_chat) == STC_OUT_OF_MEMORY)
        return stc_out_of_memory();

    reading r = {.records = records, .intake = intake};
    stc_status status = read_file(&r, path);
    for (share *each = r.shares; each < r.shares + SHARES; each++) {
        stc_tokens_clear(&each->scratch.ids);
        stc_tokens_clear(&each->scratch.labels);
        stc_tokens_clear(&each->ids);
        stc_tokens_clear(&each->labels);
        stc_status_free(each->status);
    }
    stc_heap_clear(&r.heap);
    stc_text_close(&r.text);
    return status;
}

void stc_records_clear(stc_records *records) {
    stc_chat_destroy(records->rules.chat);
    stc_status_free(records->rules.why_no_chat);
    stc_spill_clear(&records->entries);
    stc_spill_clear(&records->ids);
    stc_spill_clear(&records->labels);
    *records = (stc_records){0};
}

stc_status stc_records_find(const stc_records *records, int64_t index,
                            stc_record_entry *out_entry) {
    int64_t size = sizeof *out_entry;
    return stc_spill_read(&records->entries, index * size, size, out_entry);
}

stc_status stc_records_read(const stc_spill *ids_or_labels, int64_t first, int64_t count,
                            int32_t *out_numbers) {
    int64_t size = sizeof *out_numbers;
    return stc_spill_read(ids_or_labels, first * size, count * size, out_numbers);
}
