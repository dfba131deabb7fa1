#include "io/data/digest.h"

#include "base/integer.h"
#include "base/memory.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    ENTRY_NUMBERS = offsetof(stc_record_entry, record) / sizeof(int32_t),
    ENTRIES_AT_ONCE = 512
};

typedef struct digester {
    stc_digest_options options;
    stc_id_stream stream;
    const stc_records *records;
    stc_cursor cursor;
    uint64_t digest; // each block's is the seed of the next
    int32_t block[STC_DIGEST_BLOCK_TOKENS];
} digester;

static stc_status read_entries(digester *d, int64_t first, int64_t count) {
    stc_record_entry entries[ENTRIES_AT_ONCE];
    for (int64_t done = 0; done < count; done += ENTRIES_AT_ONCE) {
        int64_t taken = stc_min(ENTRIES_AT_ONCE, count - done);
        STC_TRY(stc_records_find(d->records, first + done, taken, entries));
        for (int64_t at = 0; at < taken; at++)
            memcpy(d->block + (done + at) * ENTRY_NUMBERS, &entries[at],
                   ENTRY_NUMBERS * sizeof(int32_t));
    }
    return STC_OK;
}

static stc_status read_block(digester *d, const stc_spill *spill, int64_t first, int64_t count) {
    if (d->records && spill == &d->records->entries)
        return read_entries(d, first / ENTRY_NUMBERS, count / ENTRY_NUMBERS);
    return spill ? stc_records_read(spill, first, count, d->block)
                 : stc_id_stream_read(&d->stream, &d->cursor, first, count, d->block);
}

// Of the stream if `spill` is NULL.
static stc_status add_numbers(digester *d, const stc_spill *spill, int64_t total) {
    d->digest = XXH3_64bits_withSeed(&total, sizeof total, d->digest);
    int64_t blocks = stc_divide_up(total, STC_DIGEST_BLOCK_TOKENS);
    int64_t turns = stc_min(blocks, d->options.most_blocks);
    for (int64_t turn = 0; turn < turns; turn++) {
        if (d->options.keep_going && !d->options.keep_going(d->options.context))
            return stc_fail(STC_FAILED, "fingerprinting the data was stopped");
        int64_t first =
            (turns == blocks ? turn : turn * (blocks - 1) / (turns - 1)) * STC_DIGEST_BLOCK_TOKENS;
        int64_t count = stc_min(STC_DIGEST_BLOCK_TOKENS, total - first);
        STC_TRY(read_block(d, spill, first, count));
        d->digest = XXH3_64bits_withSeed(d->block, (size_t)count * sizeof *d->block, d->digest);
    }
    return STC_OK;
}

static stc_status add_spill(digester *d, const stc_spill *spill) {
    return add_numbers(d, spill, spill->size / (int64_t)sizeof(int32_t));
}

// The same bits mean something else in another format's tensors.
static void add_tensors(digester *d, const stc_row_layout *layout) {
    for (int index = 0; index < layout->tensor_count; index++) {
        const stc_record_tensor *tensor = &layout->format.tensors[index];
        int32_t form[] = {tensor->dtype == STC_F32, layout->lengths_of[index]};
        if (tensor->is_computed)
            continue;
        d->digest = XXH3_64bits_withSeed(tensor->name, strlen(tensor->name), d->digest);
        d->digest = XXH3_64bits_withSeed(form, sizeof form, d->digest);
    }
}

static stc_status add_tokens(digester *d, const stc_corpus *corpus) {
    if (corpus->known_digest && d->options.most_blocks == STC_FINGERPRINTED_BLOCKS) {
        d->digest = corpus->known_digest;
        return STC_OK;
    }
    if (corpus->options.format)
        add_tensors(d, &corpus->layout);
    STC_TRY(add_numbers(d, NULL, d->stream.tokens));
    STC_TRY(add_numbers(d, &corpus->records.entries, corpus->records.count * ENTRY_NUMBERS));
    STC_TRY(add_spill(d, &corpus->records.ids));
    return add_spill(d, &corpus->records.labels);
}

stc_status stc_corpus_digest(const stc_corpus *corpus, stc_digest_options options,
                             uint64_t *out_digest) {
    digester *d = stc_allocate(1, sizeof *d);
    if (!d)
        return stc_out_of_memory();

    // A token outside the vocabulary is the business of the batch that meets it, if one ever does.
    stc_dataset_options lenient = corpus->options;
    lenient.vocabulary = INT64_MAX;
    d->options = options;
    d->records = &corpus->records;
    d->stream = corpus->stream;
    d->stream.options = &lenient;

    stc_status status = add_tokens(d, corpus);
    *out_digest = d->digest;
    stc_cursor_close(&d->cursor);
    stc_free(d);
    return status;
}

stc_status stc_corpus_remember_digest(stc_corpus *corpus, bool (*keep_going)(void *context),
                                      void *context) {
    stc_digest_options options = {STC_FINGERPRINTED_BLOCKS, keep_going, context};
    uint64_t digest = 0;
    STC_TRY(stc_corpus_digest(corpus, options, &digest));
    corpus->known_digest = digest;
    return STC_OK;
}

// Saved runs hold the digest, so nothing may be added for one component with no split.
// Of a split it has what was taken, which the order of the files' names decides too.
static stc_status add_mixture(digester *d, const stc_mixture *mixture) {
    const stc_part *end = mixture->parts + mixture->part_count;
    STC_TRY(stc_corpus_digest(mixture->parts->corpus, d->options, &d->digest));
    for (const stc_part *part = mixture->parts + 1; part < end; part++) {
        uint64_t own = 0;
        STC_TRY(stc_corpus_digest(part->corpus, d->options, &own));
        d->digest = XXH3_64bits_withSeed(&own, sizeof own, d->digest);
    }
    bool is_split = mixture->options->val_split > 0;
    for (const stc_part *part = mixture->parts; part < end; part++) {
        if (is_split || mixture->facts.has_positions) {
            STC_TRY(add_spill(d, &part->record_rows.documents));
            STC_TRY(add_spill(d, &part->record_rows.ends));
        }
        if (is_split)
            d->digest = XXH3_64bits_withSeed(
                part->spans, (size_t)part->span_count * sizeof *part->spans, d->digest);
    }
    if (mixture->blend)
        d->digest = XXH3_64bits_withSeed(
            mixture->blend->sums, (size_t)(mixture->part_count + 1) * sizeof(int64_t), d->digest);
    return STC_OK;
}

stc_status stc_mixture_digest(const stc_mixture *mixture, stc_digest_options options,
                              uint64_t *out_digest) {
    digester *d = stc_allocate(1, sizeof *d);
    if (!d)
        return stc_out_of_memory();
    d->options = options;
    stc_status status = add_mixture(d, mixture);
    *out_digest = d->digest;
    stc_free(d);
    return status;
}

static bool is_sampled(const stc_corpus *corpus, int64_t most_blocks) {
    int64_t ids = corpus->records.ids.size / (int64_t)sizeof(int32_t);
    int64_t longest =
        stc_max(corpus->stream.tokens, stc_max(ids, corpus->records.count * ENTRY_NUMBERS));
    return longest > most_blocks * STC_DIGEST_BLOCK_TOKENS;
}

// Archives and some file systems keep only whole seconds.
uint64_t stc_mixture_digest_times(const stc_mixture *mixture, int64_t most_blocks) {
    uint64_t digest = 0;
    bool is_any_sampled = false;
    for (int component = 0; component < mixture->part_count; component++) {
        const stc_corpus *corpus = mixture->parts[component].corpus;
        if (!is_sampled(corpus, most_blocks))
            continue;
        is_any_sampled = true;
        for (int index = 0; index < corpus->file_count; index++) {
            int64_t seconds = corpus->files[index].opened.st_mtim.tv_sec;
            digest = XXH3_64bits_withSeed(&seconds, sizeof seconds, digest);
        }
    }
    return is_any_sampled ? digest | 1 : 0;
}
