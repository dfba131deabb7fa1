#include <stagecoach/dataset.h>
#include <stagecoach/random.h>

#include "base/integer.h"
#include "base/memory.h"
#include "io/data/digest.h"
#include "io/data/readahead.h"
#include "io/data/row.h"
#include "io/data/shuffle.h"

#include <inttypes.h>

enum { COPIED_TOKENS = 1 << 18, FINGERPRINTED_BLOCKS = (1 << 30) / STC_DIGEST_BLOCK_TOKENS };

struct stc_dataset {
    stc_corpus corpus;
    int64_t batch_rows;
    stc_readahead *readahead;
    stc_cursor cursor;
    stc_row buffers[2]; // the first row of each
    stc_batch_tensor tensors[4];
};

// ---- Batches ----

static stc_status read_batch(void *context, int buffer, int64_t first, int64_t rows) {
    stc_dataset *dataset = context;
    const stc_corpus *corpus = &dataset->corpus;
    uint64_t key = stc_random_derive_name(corpus->options.seed, "shuffle");
    stc_row row = dataset->buffers[buffer];
    for (int64_t place = first; place < first + rows; place++) {
        int64_t epoch = place / corpus->facts.rows;
        int64_t index = place % corpus->facts.rows;
        if (corpus->options.shuffle)
            index = stc_shuffle(stc_random_derive(key, (uint64_t)epoch), corpus->facts.rows, index);
        STC_TRY(stc_row_read(corpus, &dataset->cursor, epoch, index, row));
        row.inputs += corpus->facts.row_length;
        row.targets += corpus->facts.row_length;
        row.length++;
        if (row.positions)
            row.positions += corpus->facts.row_length;
    }
    return STC_OK;
}

static stc_status load(stc_dataset *dataset, const char *const *paths, int path_count,
                       const stc_dataset_options *options) {
    STC_TRY(stc_corpus_open(&dataset->corpus, paths, path_count, options));
    dataset->corpus.facts.time_digest =
        stc_corpus_digest_times(&dataset->corpus, FINGERPRINTED_BLOCKS);
    stc_heap *heap = &dataset->corpus.heap;
    dataset->batch_rows = stc_max(options->batch_rows, 1);
    int64_t tokens = stc_size_multiply(dataset->batch_rows, dataset->corpus.facts.row_length);
    for (int index = 0; index < STC_COUNT(dataset->buffers); index++)
        dataset->buffers[index] =
            (stc_row){STC_NEW(heap, int32_t, tokens), STC_NEW(heap, int32_t, tokens),
                      STC_NEW(heap, int32_t, dataset->batch_rows),
                      dataset->corpus.facts.has_positions ? STC_NEW(heap, int32_t, tokens) : NULL};
    STC_TRY(stc_heap_status(heap));
    return stc_readahead_create(read_batch, dataset, &dataset->readahead);
}

stc_status stc_dataset_open(const char *const *paths, int path_count,
                            const stc_dataset_options *options, stc_dataset **out_dataset) {
    *out_dataset = NULL;
    stc_dataset *dataset = stc_allocate(1, sizeof *dataset);
    if (!dataset)
        return stc_out_of_memory();
    stc_status status = load(dataset, paths, path_count, options);
    if (status)
        stc_dataset_close(dataset);
    else
        *out_dataset = dataset;
    return status;
}

void stc_dataset_close(stc_dataset *dataset) {
    if (!dataset)
        return;
    stc_readahead_destroy(dataset->readahead);
    stc_cursor_close(&dataset->cursor);
    stc_corpus_close(&dataset->corpus);
    stc_free(dataset);
}

stc_dataset_facts stc_dataset_describe(const stc_dataset *dataset) {
    return dataset->corpus.facts;
}

const char *stc_dataset_changed_file(const stc_dataset *dataset) {
    const stc_corpus *corpus = &dataset->corpus;
    for (int index = 0; index < corpus->file_count; index++)
        if (!stc_source_file_is_in_place(&corpus->files[index]))
            return corpus->files[index].path;
    return NULL;
}

stc_batch stc_dataset_example(stc_dataset *dataset, int64_t rows) {
    stc_type type = STC_TYPE(STC_I32, rows, dataset->corpus.facts.row_length);
    dataset->tensors[0] = (stc_batch_tensor){.name = STC_INPUT_IDS, .type = type};
    dataset->tensors[1] = (stc_batch_tensor){.name = STC_TARGETS, .type = type};
    dataset->tensors[2] = (stc_batch_tensor){.name = STC_LENGTHS, .type = STC_TYPE(STC_I32, rows)};
    dataset->tensors[3] = (stc_batch_tensor){.name = STC_POSITIONS, .type = type};
    return (stc_batch){dataset->tensors, dataset->corpus.facts.has_positions ? 4 : 3};
}

stc_status stc_dataset_batch(stc_dataset *dataset, int64_t first, int64_t rows,
                             stc_batch *out_batch) {
    STC_REQUIRE(first >= 0 && first < STC_TOO_MANY && rows > 0 && rows <= dataset->batch_rows,
                "cannot take %" PRId64 " rows from place %" PRId64 "; a batch has 1 to %" PRId64,
                rows, first, dataset->batch_rows);
    int buffer = 0;
    STC_TRY(stc_readahead_take(dataset->readahead, first, rows, &buffer));
    *out_batch = stc_dataset_example(dataset, rows);
    dataset->tensors[0].data = dataset->buffers[buffer].inputs;
    dataset->tensors[1].data = dataset->buffers[buffer].targets;
    dataset->tensors[2].data = dataset->buffers[buffer].length;
    dataset->tensors[3].data = dataset->buffers[buffer].positions;
    return STC_OK;
}

// ---- Plain tokens ----

stc_status stc_dataset_read_tokens(const stc_dataset *dataset, int64_t first, int64_t count,
                                   int32_t *out_ids) {
    const stc_corpus *corpus = &dataset->corpus;
    STC_REQUIRE(first >= 0 && count >= 0 && count <= corpus->facts.tokens - first,
                "cannot take %" PRId64 " tokens from place %" PRId64 "; there are %" PRId64, count,
                first, corpus->facts.tokens);
    int64_t streamed = stc_max(0, stc_min(count, corpus->stream.tokens - first));
    stc_cursor cursor = {0};
    stc_status status = stc_id_stream_read(&corpus->stream, &cursor, first, streamed, out_ids);
    stc_cursor_close(&cursor);
    if (status || streamed == count)
        return status;
    return stc_records_read(&corpus->records.ids, first + streamed - corpus->stream.tokens,
                            count - streamed, out_ids + streamed);
}

stc_status stc_dataset_fingerprint(const stc_dataset *dataset, uint64_t *out_digest) {
    return stc_corpus_digest(&dataset->corpus,
                             (stc_digest_options){.most_blocks = FINGERPRINTED_BLOCKS}, out_digest);
}

stc_status stc_dataset_fingerprint_all(const stc_dataset *dataset,
                                       bool (*keep_going)(void *context), void *context,
                                       uint64_t *out_digest) {
    return stc_corpus_digest(&dataset->corpus, (stc_digest_options){INT64_MAX, keep_going, context},
                             out_digest);
}

static stc_status find_width(const stc_dataset *dataset, int32_t *ids, int *out_width) {
    int64_t tokens = dataset->corpus.facts.tokens;
    bool wide = false;
    for (int64_t first = 0; first < tokens && !wide; first += COPIED_TOKENS) {
        int64_t count = stc_min(COPIED_TOKENS, tokens - first);
        STC_TRY(stc_dataset_read_tokens(dataset, first, count, ids));
        for (int64_t at = 0; at < count; at++)
            wide |= ids[at] > UINT16_MAX;
    }
    *out_width = wide ? 4 : 2;
    return STC_OK;
}

static stc_status copy_tokens(const stc_dataset *dataset, const char *path, int32_t *ids) {
    int64_t tokens = dataset->corpus.facts.tokens;
    int width = 0;
    stc_writer *writer = NULL;
    STC_TRY(find_width(dataset, ids, &width));
    STC_TRY(stc_token_file_create(path, tokens, width, &writer));
    for (int64_t first = 0; first < tokens; first += COPIED_TOKENS) {
        int64_t count = stc_min(COPIED_TOKENS, tokens - first);
        if (!stc_writer_check(writer, stc_dataset_read_tokens(dataset, first, count, ids)))
            break;
        stc_narrow_tokens(ids, count, width);
        stc_writer_write(writer, ids, (size_t)(count * width));
    }
    return stc_writer_finish(writer);
}

stc_status stc_dataset_write_tokens(const stc_dataset *dataset, const char *path) {
    int32_t *ids = stc_allocate(COPIED_TOKENS, sizeof *ids);
    stc_status status = ids ? copy_tokens(dataset, path, ids) : stc_out_of_memory();
    stc_free(ids);
    return status;
}
