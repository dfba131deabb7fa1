#include "io/data/records/store.h"

#include <stagecoach/ops.h>

#include "base/integer.h"
#include "io/data/masking.h"

#include <inttypes.h>
#include <string.h>

static void count_record(stc_record_count *kind, stc_heap *heap, stc_record_place place) {
    if (!kind->count++)
        kind->first = stc_heap_string(heap, stc_record_place_describe(place).text);
}

// Of `count` tokens from `first` on: those that are scored, or that masks are drawn from.
static int64_t count_scorable(const stc_dataset_options *options, stc_sequence sequence,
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

static stc_status store_tokens(stc_records *records, stc_sequence from, int64_t first,
                               int64_t count) {
    if (!count)
        return STC_OK;
    records->tokens += count;
    STC_TRY(stc_spill_append(&records->ids, from.ids + first, (int64_t)size_of(count)));
    return stc_spill_append(&records->labels, from.labels + first, (int64_t)size_of(count));
}

// The row is the last `count` tokens that were stored.
static stc_status end_row(stc_records *records, int64_t count, int64_t scorable,
                          bool dynamic_masks) {
    stc_record_entry entry = {records->tokens - count, (int32_t)count, dynamic_masks};
    records->count++;
    int64_t length = stc_max(count - !records->rules.options->masked, 0);
    stc_length_class *alike = &records->lengths[63 - __builtin_clzll((uint64_t)length | 1)];
    *alike = (stc_length_class){alike->rows + 1, stc_max(alike->longest, length)};
    records->longest_row = stc_max(records->longest_row, length);
    int64_t targets = dynamic_masks ? stc_masking_count(scorable) : scorable;
    stc_row_sums_add(&records->sums, 1, (stc_row_size){length, targets, 1});
    return stc_spill_append(&records->entries, &entry, sizeof entry);
}

// ---- Overlong records ----

// The parts of a masked model's frame that the sequence has, as BERT's [CLS] and [SEP].
static stc_token_frame frame_of(const stc_dataset_options *options, stc_sequence sequence) {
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
static void cut(const stc_dataset_options *options, stc_sequence *sequence, int64_t count) {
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
static stc_status split(stc_records *records, stc_sequence whole, int64_t limit) {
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
        STC_TRY(end_row(records, count + framing + shift, scorable, whole.dynamic_masks));
    }
    return STC_OK;
}

// ---- Any record ----

// Whether it is scored otherwise than plain text is, from the token `first` on.
static bool is_labelled(stc_sequence sequence, int64_t first) {
    return sequence.count > first && memcmp(sequence.ids + first, sequence.labels + first,
                                            size_of(sequence.count - first)) != 0;
}

static void count_given_targets(stc_records *records, stc_sequence sequence) {
    const stc_dataset_options *options = records->rules.options;
    if (!options->masked || !options->tokenizer || sequence.dynamic_masks)
        return;
    int32_t mask = stc_tokenizer_role(options->tokenizer, STC_TOKEN_MASK);
    for (int64_t at = 0; at < sequence.count && mask != STC_NO_TOKEN; at++) {
        records->given_targets += sequence.labels[at] != STC_IGNORE;
        records->hidden_targets += sequence.labels[at] != STC_IGNORE && sequence.ids[at] == mask;
    }
}

stc_status stc_records_add(stc_records *records, stc_heap *heap, stc_record_place place,
                           stc_sequence sequence) {
    const stc_dataset_options *options = records->rules.options;
    int64_t shift = !options->masked; // a causal model's last token is only a target
    int64_t limit = options->row_length ? options->row_length : options->positions;
    count_given_targets(records, sequence);
    bool is_dropped = sequence.count - shift > limit && options->overlong == STC_OVERLONG_DROP;
    if (!is_dropped && stc_min(sequence.count - shift, limit) > records->longest_row)
        records->longest_place = place;
    if (sequence.count - shift > limit) {
        STC_REQUIRE(options->overlong != STC_OVERLONG_ERROR,
                    "%s: the record needs a row of %" PRId64 " tokens, but a row has at most "
                    "%" PRId64 "; allow longer rows, or have overlong records cut or dropped",
                    stc_record_place_describe(place).text, sequence.count - shift, limit);
        if (options->overlong == STC_OVERLONG_SPLIT && !is_labelled(sequence, shift)) {
            count_record(&records->continued, heap, place);
            stc_status status = split(records, sequence, limit);
            return status ? stc_locate_record_error(place, status) : STC_OK;
        }
        count_record(&records->overlong, heap, place);
        if (is_dropped)
            return STC_OK;
        cut(options, &sequence, limit + shift);
    }
    int64_t scorable = count_scorable(options, sequence, shift, sequence.count - shift);
    if (!scorable)
        count_record(&records->unscored, heap, place);
    if (is_labelled(sequence, shift))
        count_record(&records->labelled, heap, place);
    STC_TRY(store_tokens(records, sequence, 0, sequence.count));
    return end_row(records, sequence.count, scorable, sequence.dynamic_masks);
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

int64_t stc_records_length_of_all_but(const stc_records *records, int64_t longer) {
    for (int index = STC_LENGTH_CLASSES - 1; index >= 0; index--) {
        longer -= records->lengths[index].rows;
        if (longer < 0)
            return records->lengths[index].longest;
    }
    return 0;
}

void stc_records_clear(stc_records *records) {
    stc_record_rules_clear(&records->rules);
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
