#include "io/data/records/store.h"

#include <stagecoach/ops.h>

#include "base/integer.h"
#include "io/data/masking.h"

#include <inttypes.h>
#include <string.h>

// A record's tokens, or those of one sequence of a packed row.
typedef struct token_sequence {
    int32_t *ids, *labels;
    int64_t count;
    bool dynamic_masks; // as in stc_encoded_record
    bool is_prepacked;
} token_sequence;

void stc_count_record(stc_record_count *kind, stc_heap *heap, stc_record_place place) {
    if (!kind->count++)
        kind->first = stc_heap_string(heap, stc_record_place_describe(place).text);
}

// Of `count` tokens from `first` on: those that are scored, or that masks are drawn from.
static int64_t count_scorable(const stc_dataset_options *options, token_sequence sequence,
                              int64_t first, int64_t count) {
    int64_t scorable = 0;
    for (int64_t at = first; at < first + count; at++)
        scorable += sequence.dynamic_masks
                        ? !stc_tokenizer_is_special(options->tokenizer, sequence.ids[at])
                        : sequence.labels[at] != STC_IGNORE;
    return scorable;
}

// ---- Storing ----

static size_t size_of(int64_t count) {
    return (size_t)count * sizeof(int32_t);
}

static stc_status store_tokens(stc_records *records, token_sequence from, int64_t first,
                               int64_t count) {
    if (!count)
        return STC_OK;
    records->tokens += count;
    STC_TRY(stc_spill_append(&records->ids, from.ids + first, (int64_t)size_of(count)));
    return stc_spill_append(&records->labels, from.labels + first, (int64_t)size_of(count));
}

// The document is the last `count` tokens that were stored, which came from `source`.
static stc_status end_document(stc_records *records, token_sequence source, int64_t count,
                               int64_t scorable) {
    const stc_dataset_options *options = records->rules.options;
    stc_record_entry entry = {records->tokens - count,
                              (int32_t)count,
                              source.dynamic_masks,
                              source.is_prepacked ? STC_STARTS_ROW : STC_ANY_ROW,
                              .record = records->read - 1,
                              .targets =
                                  source.dynamic_masks ? stc_masking_count(scorable) : scorable};
    int64_t length = stc_record_entry_length(entry, options);
    if (source.is_prepacked && records->last_row &&
        records->last_row + length <= stc_row_limit(options)) {
        entry.placement = STC_CONTINUES_ROW;
        length += records->last_row;
    }
    records->count++;
    records->targets += entry.targets;
    records->last_row = length;
    records->longest_row = stc_max(records->longest_row, length);
    return stc_spill_append(&records->entries, &entry, sizeof entry);
}

// ---- Overlong records ----

// The parts of a masked model's frame that the sequence has, as BERT's [CLS] and [SEP].
static stc_token_frame frame_of(const stc_dataset_options *options, token_sequence sequence) {
    stc_token_frame frame = {0};
    if (options->masked && options->tokenizer)
        frame = stc_tokenizer_frame(options->tokenizer);
    if (frame.before_count + frame.after_count >= sequence.count)
        return (stc_token_frame){0};
    const int32_t *ending = sequence.ids + sequence.count - frame.after_count;
    if (frame.before_count && memcmp(sequence.ids, frame.before, size_of(frame.before_count)) != 0)
        frame.before_count = 0;
    if (frame.after_count && memcmp(ending, frame.after, size_of(frame.after_count)) != 0)
        frame.after_count = 0;
    return frame;
}

// It keeps the end of its frame.
static void cut(const stc_dataset_options *options, token_sequence *sequence, int64_t count) {
    int ending = frame_of(options, *sequence).after_count;
    int64_t from = sequence->count - ending, to = count - ending;
    if (to > 0) {
        memmove(sequence->ids + to, sequence->ids + from, size_of(ending));
        memmove(sequence->labels + to, sequence->labels + from, size_of(ending));
    }
    sequence->count = count;
}

// Rows are made as the stream's are. A causal model's share a token, which is stored once, and a
// masked model's each get the frame.
static stc_status split(stc_records *records, token_sequence whole, int64_t limit) {
    const stc_dataset_options *options = records->rules.options;
    stc_token_frame frame = frame_of(options, whole);
    int64_t shift = !options->masked;
    int64_t framing = frame.before_count + frame.after_count;
    int64_t end = whole.count - frame.after_count;
    STC_REQUIRE(limit > framing,
                "a row of %" PRId64 " tokens has no room beside the %" PRId64 " that frame it; "
                "make rows longer",
                limit, framing);
    int64_t in_frame = count_scorable(options, whole, 0, frame.before_count) +
                       count_scorable(options, whole, end, frame.after_count);
    STC_TRY(store_tokens(records, whole, 0, shift));
    for (int64_t first = frame.before_count + shift; first < end; first += limit - framing) {
        int64_t count = stc_min(limit - framing, end - first);
        STC_TRY(store_tokens(records, whole, 0, frame.before_count));
        STC_TRY(store_tokens(records, whole, first, count));
        STC_TRY(store_tokens(records, whole, end, frame.after_count));
        int64_t scorable = in_frame + count_scorable(options, whole, first, count);
        STC_TRY(end_document(records, whole, count + framing + shift, scorable));
    }
    return STC_OK;
}

// ---- One sequence ----

// Whether it is scored otherwise than plain text is, from the token `first` on.
static bool is_labelled(token_sequence sequence, int64_t first) {
    return sequence.count > first && memcmp(sequence.ids + first, sequence.labels + first,
                                            size_of(sequence.count - first)) != 0;
}

static void count_given_targets(stc_records *records, token_sequence sequence) {
    const stc_dataset_options *options = records->rules.options;
    if (!options->masked || !options->tokenizer || sequence.dynamic_masks)
        return;
    int32_t mask = stc_tokenizer_role(options->tokenizer, STC_TOKEN_MASK);
    for (int64_t at = 0; at < sequence.count && mask != STC_NO_TOKEN; at++) {
        records->given_targets += sequence.labels[at] != STC_IGNORE;
        records->hidden_targets += sequence.labels[at] != STC_IGNORE && sequence.ids[at] == mask;
    }
}

static stc_status add_sequence(stc_records *records, stc_heap *heap, stc_record_place place,
                               token_sequence sequence) {
    const stc_dataset_options *options = records->rules.options;
    int64_t shift = !options->masked, limit = stc_row_limit(options);
    count_given_targets(records, sequence);
    if (sequence.count - shift > limit) {
        if (options->overlong == STC_OVERLONG_SPLIT && !is_labelled(sequence, shift)) {
            stc_count_record(&records->continued, heap, place);
            stc_status status = split(records, sequence, limit);
            return status ? stc_locate_record_error(place, status) : STC_OK;
        }
        stc_count_record(&records->overlong, heap, place);
        if (options->overlong == STC_OVERLONG_DROP)
            return STC_OK;
        cut(options, &sequence, limit + shift);
    }
    int64_t scorable = count_scorable(options, sequence, shift, sequence.count - shift);
    if (!scorable)
        stc_count_record(&records->unscored, heap, place);
    if (is_labelled(sequence, shift))
        stc_count_record(&records->labelled, heap, place);
    STC_TRY(store_tokens(records, sequence, 0, sequence.count));
    return end_document(records, sequence, sequence.count, scorable);
}

// ---- A record ----

static token_sequence sequence_of(stc_record_view record, int64_t index) {
    int64_t start = index ? record.ends[index - 1] : 0;
    return (token_sequence){.ids = record.ids + start,
                            .labels = record.labels + start,
                            .count = record.ends[index] - start,
                            .dynamic_masks = record.dynamic_masks};
}

static int64_t length_of(const stc_records *records, stc_record_view record, int64_t index) {
    return stc_max(sequence_of(record, index).count - !records->rules.options->masked, 0);
}

// Packers pad with sequences of one token, which have no input and so make no document.
static stc_status add_sequences(stc_records *records, stc_heap *heap, stc_record_place place,
                                stc_record_view record, bool is_prepacked) {
    const stc_dataset_options *options = records->rules.options;
    int64_t room = options->overlong == STC_OVERLONG_CUT ? stc_row_limit(options) : INT64_MAX;
    records->last_row = 0;
    for (int64_t index = 0; index < record.sequences; index++) {
        int64_t length = length_of(records, record, index);
        if (records->last_row && records->last_row + length > room)
            break;
        token_sequence sequence = sequence_of(record, index);
        sequence.is_prepacked = is_prepacked;
        if (length || record.sequences == 1)
            STC_TRY(add_sequence(records, heap, place, sequence));
    }
    return STC_OK;
}

// An overlong one is cut or split between two documents.
static stc_status add_packed_row(stc_records *records, stc_heap *heap, stc_record_place place,
                                 stc_record_view record, int64_t length) {
    const stc_dataset_options *options = records->rules.options;
    bool is_overlong = length > stc_row_limit(options);
    stc_record_count *kind =
        options->overlong == STC_OVERLONG_SPLIT ? &records->continued : &records->overlong;
    int64_t counted = kind->count;
    stc_count_record(&records->prepacked, heap, place);
    if (!is_overlong || options->overlong != STC_OVERLONG_DROP)
        STC_TRY(add_sequences(records, heap, place, record, true));
    if (is_overlong && kind->count == counted)
        stc_count_record(kind, heap, place);
    return STC_OK;
}

stc_status stc_records_add(stc_records *records, stc_heap *heap, stc_record_place place,
                           stc_record_view record) {
    const stc_dataset_options *options = records->rules.options;
    int64_t length = 0, documents = 0, longest_before = records->longest_row;
    for (int64_t index = 0; index < record.sequences; index++) {
        length += length_of(records, record, index);
        documents += length_of(records, record, index) > 0;
    }
    stc_status refusal = stc_check_row_length(options, length, stc_row_limit(options));
    if (refusal)
        return stc_locate_record_error(place, refusal);
    records->read++;
    if (documents > 1)
        STC_TRY(add_packed_row(records, heap, place, record, length));
    else // it has a row to itself in any case, unless we pack
        STC_TRY(add_sequences(records, heap, place, record,
                              options->pack && (record.has_lengths || record.sequences > 1)));
    if (records->longest_row > longest_before)
        records->longest_place = place;
    return STC_OK;
}

stc_status stc_records_ignore(stc_records *records, stc_heap *heap, json_t *keys) {
    stc_names *known = &records->ignored_keys;
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        const char *key = json_object_iter_key(at);
        bool is_new = known->count < STC_MOST_IGNORED_KEYS;
        for (int index = 0; index < known->count && is_new; index++)
            is_new = strcmp(known->items[index], key) != 0;
        if (is_new)
            (void)STC_PUSH(heap, known, stc_heap_string(heap, key));
        STC_TRY(stc_heap_status(heap));
    }
    return STC_OK;
}

void stc_records_clear(stc_records *records) {
    stc_record_rules_clear(&records->rules);
    stc_spill_clear(&records->entries);
    stc_spill_clear(&records->ids);
    stc_spill_clear(&records->labels);
    *records = (stc_records){0};
}

stc_status stc_records_find(const stc_records *records, int64_t first, int64_t count,
                            stc_record_entry *out_entries) {
    int64_t size = sizeof *out_entries;
    return stc_spill_read(&records->entries, first * size, count * size, out_entries);
}

stc_status stc_records_read(const stc_spill *ids_or_labels, int64_t first, int64_t count,
                            int32_t *out_numbers) {
    int64_t size = sizeof *out_numbers;
    return stc_spill_read(ids_or_labels, first * size, count * size, out_numbers);
}
