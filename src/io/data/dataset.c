#include <stagecoach/dataset.h>
#include <stagecoach/ops.h>
#include <stagecoach/random.h>
#include <stagecoach/tokenizer.h>

#include "base/integer.h"
#include "base/memory.h"
#include "io/data/listing.h"
#include "io/data/shuffle.h"
#include "io/data/text.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

// One file's stretch of the stream.
typedef struct piece {
    stc_text text;
    int64_t first_token;
} piece;

struct stc_dataset {
    stc_heap heap;
    stc_dataset_options options;
    piece *pieces;
    int piece_count;
    int64_t tokens;
    int32_t *inputs; // (batch_rows, row_length), as are the targets
    int32_t *targets;
    int32_t *lengths;
    stc_batch_tensor tensors[3];
};

// These have a structure of their own, so reading them as text would train on the wrong thing.
static stc_status refuse_other_kinds(const char *path) {
    static const struct {
        const char *extension;
        const char *kind;
    } kinds[] = {{".jsonl", "JSON Lines records"},
                 {".ndjson", "JSON Lines records"},
                 {".json", "JSON records"},
                 {".bin", "token files"}};
    const char *extension = strrchr(path, '.');
    for (int index = 0; extension && index < STC_COUNT(kinds); index++)
        STC_REQUIRE(strcasecmp(extension, kinds[index].extension) != 0,
                    "%s: this version does not read %s (%s); give it plain text", path,
                    kinds[index].kind, kinds[index].extension);
    return STC_OK;
}

static stc_status check_vocabulary(const char *path, const stc_text *text, int64_t vocabulary) {
    if (vocabulary <= 0 || vocabulary >= STC_BYTE_TOKENS)
        return STC_OK;
    for (int64_t at = 0; at < text->size; at++)
        STC_REQUIRE(text->bytes[at] < vocabulary,
                    "%s, line %" PRId64 ": byte %d is outside the model's vocabulary of %" PRId64
                    "; use a model with a vocab_size of %d or more",
                    path, stc_text_line_at(text, at), text->bytes[at], vocabulary, STC_BYTE_TOKENS);
    return STC_OK;
}

static stc_status append_file(stc_dataset *dataset, const char *path) {
    piece *added = &dataset->pieces[dataset->piece_count++];
    STC_TRY(refuse_other_kinds(path));
    STC_TRY(stc_text_open(path, &added->text));
    added->first_token = dataset->tokens;
    dataset->tokens += added->text.size;
    return check_vocabulary(path, &added->text, dataset->options.vocabulary);
}

static stc_status load(stc_dataset *dataset, const char *const *paths, int path_count) {
    stc_listing files;
    STC_TRY(stc_list_files(&dataset->heap, paths, path_count, &files));
    int64_t batch_tokens =
        stc_size_multiply(dataset->options.batch_rows, dataset->options.row_length);
    dataset->inputs = STC_NEW(&dataset->heap, int32_t, batch_tokens);
    dataset->targets = STC_NEW(&dataset->heap, int32_t, batch_tokens);
    dataset->lengths = STC_NEW(&dataset->heap, int32_t, dataset->options.batch_rows);
    dataset->pieces = STC_NEW(&dataset->heap, piece, files.count);
    STC_TRY(stc_heap_status(&dataset->heap));

    for (int index = 0; index < files.count; index++)
        STC_TRY(append_file(dataset, files.items[index]));
    STC_REQUIRE(dataset->tokens >= 2,
                "%s holds a single token, which leaves nothing to predict; give it more text",
                files.items[0]);
    return STC_OK;
}

stc_status stc_dataset_open(const char *const *paths, int path_count,
                            const stc_dataset_options *options, stc_dataset **out_dataset) {
    *out_dataset = NULL;
    STC_REQUIRE(options->row_length > 0 && options->batch_rows > 0,
                "a data set needs a row_length and batch_rows of 1 or more, not %" PRId64
                " and %" PRId64,
                options->row_length, options->batch_rows);
    stc_dataset *dataset = stc_allocate(1, sizeof *dataset);
    if (!dataset)
        return stc_out_of_memory();
    dataset->options = *options;
    stc_status status = load(dataset, paths, path_count);
    if (status)
        stc_dataset_close(dataset);
    else
        *out_dataset = dataset;
    return status;
}

void stc_dataset_close(stc_dataset *dataset) {
    if (!dataset)
        return;
    for (int index = 0; index < dataset->piece_count; index++)
        stc_text_close(&dataset->pieces[index].text);
    stc_heap_clear(&dataset->heap);
    stc_free(dataset);
}

int64_t stc_dataset_targets(const stc_dataset *dataset) {
    return dataset->tokens - 1;
}

int64_t stc_dataset_rows(const stc_dataset *dataset) {
    return stc_divide_up(stc_dataset_targets(dataset), dataset->options.row_length);
}

static const piece *piece_holding(const stc_dataset *dataset, int64_t token) {
    int low = 0;
    for (int high = dataset->piece_count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        if (dataset->pieces[middle].first_token <= token)
            low = middle;
        else
            high = middle;
    }
    return &dataset->pieces[low];
}

static void read_tokens(const stc_dataset *dataset, int64_t first, int64_t count, int32_t *out) {
    const piece *from = piece_holding(dataset, first);
    for (int64_t token = first; token < first + count; token++) {
        if (token == from->first_token + from->text.size)
            from++;
        *out++ = from->text.bytes[token - from->first_token];
    }
}

static int32_t read_row(const stc_dataset *dataset, int64_t row, int32_t *inputs,
                        int32_t *targets) {
    int64_t length = dataset->options.row_length;
    int64_t real = stc_min(length, stc_dataset_targets(dataset) - row * length);
    read_tokens(dataset, row * length, real, inputs);
    read_tokens(dataset, row * length + 1, real, targets);
    for (int64_t at = real; at < length; at++) {
        inputs[at] = 0; // any token will do: under a causal mask no real target sees it
        targets[at] = STC_IGNORE;
    }
    return (int32_t)real;
}

static int64_t row_at(const stc_dataset *dataset, int64_t place) {
    int64_t rows = stc_dataset_rows(dataset);
    if (!dataset->options.shuffle)
        return place % rows;
    uint64_t key = stc_random_derive_name(dataset->options.seed, "shuffle");
    return stc_shuffle(stc_random_derive(key, (uint64_t)(place / rows)), rows, place % rows);
}

stc_batch stc_dataset_example(stc_dataset *dataset, int64_t rows) {
    stc_type type = STC_TYPE(STC_I32, rows, dataset->options.row_length);
    dataset->tensors[0] = (stc_batch_tensor){.name = STC_INPUT_IDS, .type = type};
    dataset->tensors[1] = (stc_batch_tensor){.name = STC_TARGETS, .type = type};
    dataset->tensors[2] = (stc_batch_tensor){.name = STC_LENGTHS, .type = STC_TYPE(STC_I32, rows)};
    return (stc_batch){dataset->tensors, STC_COUNT(dataset->tensors)};
}

stc_status stc_dataset_batch(stc_dataset *dataset, int64_t first, int64_t rows,
                             stc_batch *out_batch) {
    STC_REQUIRE(first >= 0 && first < STC_TOO_MANY && rows > 0 &&
                    rows <= dataset->options.batch_rows,
                "cannot take %" PRId64 " rows from place %" PRId64 "; a batch has 1 to %" PRId64,
                rows, first, dataset->options.batch_rows);
    int64_t length = dataset->options.row_length;
    for (int64_t row = 0; row < rows; row++)
        dataset->lengths[row] =
            read_row(dataset, row_at(dataset, first + row), dataset->inputs + row * length,
                     dataset->targets + row * length);
    *out_batch = stc_dataset_example(dataset, rows);
    dataset->tensors[0].data = dataset->inputs;
    dataset->tensors[1].data = dataset->targets;
    dataset->tensors[2].data = dataset->lengths;
    return STC_OK;
}
