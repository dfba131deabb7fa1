#include <stagecoach/dataset.h>

#include "base/integer.h"
#include "base/memory.h"
#include "io/data/batch_reader.h"
#include "io/data/digest.h"
#include "io/data/formats/stored_row.h"

#include <inttypes.h>

enum { COPIED_TOKENS = 1 << 18 };

struct stc_dataset {
    stc_mixture mixture;
    int64_t batch_rows;
    stc_batch_reader reader;
};

// ---- Batches ----

static stc_status load(stc_dataset *dataset, stc_components *components, bool is_held_out) {
    stc_mixture *mixture = &dataset->mixture;
    STC_TRY(stc_mixture_open(mixture, components, is_held_out));
    mixture->facts.time_digest = stc_mixture_digest_times(mixture, STC_FINGERPRINTED_BLOCKS);
    dataset->batch_rows = stc_max(components->options->batch_rows, 1);
    return stc_batch_reader_open(&dataset->reader, mixture, dataset->batch_rows);
}

static stc_status create(stc_components *components, bool is_held_out, stc_dataset **out_dataset) {
    stc_dataset *dataset = stc_allocate(1, sizeof *dataset);
    stc_status status = dataset ? load(dataset, components, is_held_out) : stc_out_of_memory();
    if (status)
        stc_dataset_close(dataset);
    else
        *out_dataset = dataset;
    return status;
}

stc_status stc_dataset_open(const char *const *paths, int path_count,
                            const stc_dataset_options *options, stc_dataset **out_dataset) {
    *out_dataset = NULL;
    stc_components *components = NULL;
    stc_status status = stc_components_open(paths, path_count, options, &components);
    if (!status)
        status = create(components, options->held_out && options->val_split > 0, out_dataset);
    stc_components_release(components);
    return status;
}

stc_status stc_dataset_open_held_out(const stc_dataset *dataset, stc_dataset **out_held_out) {
    *out_held_out = NULL;
    STC_REQUIRE(dataset->mixture.options->val_split > 0,
                "the data set holds nothing out; open it with a val_split");
    return create(dataset->mixture.components, true, out_held_out);
}

void stc_dataset_close(stc_dataset *dataset) {
    if (!dataset)
        return;
    stc_batch_reader_close(&dataset->reader);
    stc_mixture_close(&dataset->mixture);
    stc_free(dataset);
}

stc_status stc_dataset_visit(const char *const *paths, int path_count,
                             const stc_dataset_options *options,
                             bool (*visit)(stc_record *record, void *context), void *context) {
    stc_corpus corpus = {0};
    stc_record_visitor visitor = {.visit = visit, .context = context};
    stc_status status = stc_corpus_visit(&corpus, paths, path_count, options, &visitor);
    stc_corpus_close(&corpus);
    return status;
}

stc_dataset_facts stc_dataset_describe(const stc_dataset *dataset) {
    return dataset->mixture.facts;
}

const char *stc_dataset_changed_file(const stc_dataset *dataset) {
    const stc_components *components = dataset->mixture.components;
    for (const stc_component *each = components->items;
         each < components->items + components->count; each++)
        for (int index = 0; index < each->corpus.file_count; index++)
            if (!stc_source_file_is_in_place(&each->corpus.files[index]))
                return each->corpus.files[index].path;
    return NULL;
}

stc_batch stc_dataset_example(stc_dataset *dataset, int64_t rows) {
    return stc_batch_reader_example(&dataset->reader, rows);
}

static stc_status take(stc_dataset *dataset, bool in_stored_order, int64_t first, int64_t rows,
                       const stc_row_selector *selector, stc_batch *out_batch) {
    STC_REQUIRE(first >= 0 && first < STC_TOO_MANY && rows > 0 && rows <= dataset->batch_rows,
                "cannot take %" PRId64 " rows from place %" PRId64 "; a batch has 1 to %" PRId64,
                rows, first, dataset->batch_rows);
    if (in_stored_order != dataset->reader.in_stored_order) {
        stc_batch_reader_forget(&dataset->reader);
        dataset->reader.in_stored_order = in_stored_order;
    }
    return stc_batch_reader_take(&dataset->reader, first, rows, selector, out_batch);
}

stc_status stc_dataset_select(stc_dataset *dataset, int64_t first, int64_t rows,
                              const stc_row_selector *selector, stc_batch *out_batch) {
    return take(dataset, false, first, rows, selector, out_batch);
}

stc_status stc_dataset_batch(stc_dataset *dataset, int64_t first, int64_t rows,
                             stc_batch *out_batch) {
    return stc_dataset_select(dataset, first, rows, NULL, out_batch);
}

stc_status stc_dataset_stored_batch(stc_dataset *dataset, int64_t first, int64_t rows,
                                    stc_batch *out_batch) {
    return take(dataset, true, first, rows, NULL, out_batch);
}

int64_t stc_dataset_row_number(const stc_dataset *dataset, int64_t place) {
    return stc_mixture_row_at(&dataset->mixture, place).number;
}

bool stc_dataset_is_repeat(const stc_dataset *dataset, int64_t place) {
    return stc_mixture_row_at(&dataset->mixture, place).pass > 0;
}

stc_status stc_dataset_set_computed(stc_dataset *dataset, const char *tensor, int64_t first,
                                    int64_t count, const float *numbers) {
    stc_mixture *mixture = &dataset->mixture;
    stc_batch_reader_forget(&dataset->reader);
    return stc_computed_set(&mixture->layout, mixture->computed, mixture->facts.rows, tensor, first,
                            count, numbers);
}

// ---- Plain tokens ----

static stc_status check_has_plain_tokens(const stc_dataset *dataset) {
    STC_REQUIRE(!dataset->mixture.options->format,
                "a data set with a format has rows, and no plain run of tokens; read its batches");
    return STC_OK;
}

stc_status stc_dataset_read_tokens(const stc_dataset *dataset, int64_t first, int64_t count,
                                   int32_t *out_ids) {
    const stc_mixture *mixture = &dataset->mixture;
    STC_TRY(check_has_plain_tokens(dataset));
    STC_REQUIRE(first >= 0 && count >= 0 && count <= mixture->facts.tokens - first,
                "cannot take %" PRId64 " tokens from place %" PRId64 "; there are %" PRId64, count,
                first, mixture->facts.tokens);
    stc_cursor cursor = {0};
    stc_status status = STC_OK;
    for (const stc_part *part = mixture->parts; count && !status; part++) {
        int64_t taken = stc_max(stc_min(count, part->tokens - first), 0);
        status = stc_part_read_tokens(part, &cursor, first, taken, out_ids);
        first = stc_max(first - part->tokens, 0);
        count -= taken;
        out_ids += taken;
    }
    stc_cursor_close(&cursor);
    return status;
}

stc_status stc_dataset_fingerprint(const stc_dataset *dataset, uint64_t *out_digest) {
    return stc_mixture_digest(&dataset->mixture,
                              (stc_digest_options){.most_blocks = STC_FINGERPRINTED_BLOCKS},
                              out_digest);
}

stc_status stc_dataset_fingerprint_all(const stc_dataset *dataset,
                                       bool (*keep_going)(void *context), void *context,
                                       uint64_t *out_digest) {
    return stc_mixture_digest(&dataset->mixture,
                              (stc_digest_options){INT64_MAX, keep_going, context}, out_digest);
}

static stc_status find_width(const stc_dataset *dataset, int32_t *ids, int *out_width) {
    int64_t tokens = dataset->mixture.facts.tokens;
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
    int64_t tokens = dataset->mixture.facts.tokens;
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
    STC_TRY(check_has_plain_tokens(dataset));
    int32_t *ids = stc_allocate(COPIED_TOKENS, sizeof *ids);
    stc_status status = ids ? copy_tokens(dataset, path, ids) : stc_out_of_memory();
    stc_free(ids);
    return status;
}
