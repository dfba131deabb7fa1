// Generation, on the trainer's public calls. Runs are split into chunks of a few lengths, so that a
// few programs serve any text, and the rows of a chunk are padded to the longest.
#include <stagecoach/generation.h>

#include <stagecoach/dataset.h>
#include <stagecoach/ops.h>

#include "base/heap.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <inttypes.h>
#include <string.h>

static const int64_t chunk_lengths[] = {1, 8, 32, 128};

// An encoder takes a source whole, padded to the cache's length or to one of its halvings.
enum { MOST_HALVINGS = 3, SHORTEST_SOURCE = 16 };

// The batch's tensors. A causal model's end before SOURCE_LENGTHS, and the last two are there only
// when rows begin.
typedef enum tensor {
    IDS, // these three have an entry for each new token
    POSITIONS,
    PLACES,
    LENGTHS, // these for each row
    PAST,
    SLOTS,
    LAST,
    SOURCE_LENGTHS,
    SOURCE_IDS, // and these for each token of a source
    SOURCE_PLACES,
    TENSOR_COUNT,
} tensor;

typedef struct row_state {
    int64_t length;
    int64_t source_length;
    int64_t slot;
    bool has_logits;
} row_state;

struct stc_generation {
    stc_heap heap;
    int64_t rows, vocabulary, cache_rows, capacity;
    int64_t longest_chunk;
    int64_t source_capacity; // 0 for a causal model
    int32_t start_token;

    stc_trainer *trainer; // NULL until it has started
    int64_t micro_batch_rows;
    row_state *states;

    stc_batch_tensor tensors[TENSOR_COUNT];
    int32_t *entries[TENSOR_COUNT];
    float *chunk_logits; // (rows, vocabulary), of the last chunk
    float *logits;       // likewise, of each row's last token
};

// The shortest chunk that holds `count` tokens, or else the longest.
static int64_t chunk_for(int64_t count) {
    int index = 0;
    while (index + 1 < STC_COUNT(chunk_lengths) && chunk_lengths[index] < count)
        index++;
    return chunk_lengths[index];
}

// The shortest length of a source that holds `count` tokens.
static int64_t source_length_for(const stc_generation *g, int64_t count) {
    int64_t length = g->source_capacity;
    for (int i = 0; i < MOST_HALVINGS && length / 2 >= stc_max(count, SHORTEST_SOURCE); i++)
        length /= 2;
    return length;
}

static stc_type type_of(const stc_generation *g, tensor which, int64_t chunk, int64_t source) {
    return which < LENGTHS || which >= SOURCE_IDS
               ? STC_TYPE(STC_I32, g->rows, which < LENGTHS ? chunk : source)
               : STC_TYPE(STC_I32, g->rows);
}

static stc_status check_model(const stc_language_model *model, int64_t rows) {
    STC_REQUIRE(!model->masked,
                "a %s model fills in masked tokens, and cannot continue a text; use a causal model",
                model->family);
    STC_REQUIRE(
        model->has_language_head,
        "a model for the task %s has no head that predicts tokens, and cannot continue a text",
        model->task->name);
    STC_REQUIRE(model->cache_rows > 0,
                "the model has no key/value cache; open it with cache_rows above 0");
    int64_t positions = stc_max(model->cache_positions, model->cache_source_positions);
    STC_REQUIRE(model->cache_rows <= INT32_MAX / positions,
                "a cache of %" PRId64 " rows of %" PRId64 " tokens has more than i32 can count",
                model->cache_rows, positions);
    STC_REQUIRE(rows > 0 && rows <= INT32_MAX / chunk_for(INT64_MAX),
                "a generation cannot have %" PRId64 " rows", rows);
    return STC_OK;
}

stc_status stc_generation_create(const stc_language_model *language_model, int64_t rows,
                                 stc_generation **out_generation) {
    STC_TRY(check_model(language_model, rows));
    stc_generation *g = stc_allocate(1, sizeof *g);
    if (!g)
        return stc_out_of_memory();
    *g = (stc_generation){
        .rows = rows,
        .vocabulary = language_model->vocabulary,
        .cache_rows = language_model->cache_rows,
        .capacity = language_model->cache_positions,
        .longest_chunk = chunk_for(language_model->cache_positions),
        .source_capacity = language_model->cache_source_positions,
        .start_token = language_model->start_token,
    };
    g->states = STC_NEW(&g->heap, row_state, rows);
    for (tensor i = 0; i < TENSOR_COUNT; i++)
        g->entries[i] =
            STC_NEW(&g->heap, int32_t,
                    stc_type_elements(type_of(g, i, g->longest_chunk, g->source_capacity)));
    g->chunk_logits = STC_NEW(&g->heap, float, g->rows * g->vocabulary);
    g->logits = STC_NEW(&g->heap, float, g->rows * g->vocabulary);
    stc_status status = stc_heap_status(&g->heap);
    if (status)
        stc_generation_destroy(g);
    else
        *out_generation = g;
    return status;
}

void stc_generation_destroy(stc_generation *generation) {
    if (!generation)
        return;
    stc_heap_clear(&generation->heap);
    stc_free(generation);
}

// With a `source` of 0 the encoder does not run.
static stc_batch batch_of(stc_generation *g, int64_t chunk, int64_t source) {
    static const char *const names[TENSOR_COUNT] = {
        [IDS] = STC_INPUT_IDS,         [POSITIONS] = STC_POSITIONS,
        [PLACES] = STC_CACHE_PLACES,   [LENGTHS] = STC_LENGTHS,
        [PAST] = STC_CACHE_PAST,       [SLOTS] = STC_CACHE_SLOTS,
        [LAST] = STC_LAST_TOKENS,      [SOURCE_LENGTHS] = STC_SOURCE_LENGTHS,
        [SOURCE_IDS] = STC_SOURCE_IDS, [SOURCE_PLACES] = STC_SOURCE_PLACES,
    };
    for (tensor i = 0; i < TENSOR_COUNT; i++)
        g->tensors[i] =
            (stc_batch_tensor){names[i], type_of(g, i, chunk, source), g->entries[i], 0};
    return (stc_batch){g->tensors, source               ? TENSOR_COUNT
                                   : g->source_capacity ? SOURCE_IDS
                                                        : SOURCE_LENGTHS};
}

stc_batch stc_generation_example(stc_generation *generation) {
    int64_t source = generation->source_capacity;
    return batch_of(generation, source ? 1 : generation->longest_chunk, source);
}

// Places count through a cache of our own sizes. In any other they would be the wrong ones.
static stc_status check_caches(const stc_generation *g, const stc_model *model, int64_t capacity) {
    int caches = 0;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        caches += info->options.transient && info->type.axes == 3 &&
                  info->type.shape[0] == g->cache_rows && info->type.shape[1] == capacity;
    }
    STC_REQUIRE(caches > 0 || !capacity,
                "the trainer's model has no cache of %" PRId64 " rows of %" PRId64
                " tokens; make the trainer and the generation from one language model",
                g->cache_rows, capacity);
    return STC_OK;
}

// Micro-batch j goes to replica j % replicas, whose cache holds its micro-batches one after
// another.
static stc_status assign_slots(stc_generation *g, stc_layout layout) {
    int64_t size = g->micro_batch_rows = layout.micro_batch_rows, needed = 0;
    for (int64_t row = 0; row < g->rows; row++) {
        g->states[row] = (row_state){.slot = row / size / layout.replicas * size + row % size};
        needed = stc_max(needed, g->states[row].slot + 1);
    }
    STC_REQUIRE(needed <= g->cache_rows,
                "a replica takes %" PRId64 " of the %" PRId64 " rows, but its cache has room for "
                "%" PRId64 "; open the model with more cache_rows",
                needed, g->rows, g->cache_rows);
    return STC_OK;
}

stc_status stc_generation_start(stc_generation *generation, stc_trainer *trainer) {
    generation->trainer = NULL;
    STC_TRY(check_caches(generation, stc_trainer_model(trainer), generation->capacity));
    STC_TRY(check_caches(generation, stc_trainer_model(trainer), generation->source_capacity));
    STC_TRY(assign_slots(generation, stc_trainer_layout(trainer)));
    // The longest comes first, so that the trainer's memory grows only once.
    int64_t shortest = source_length_for(generation, 1);
    for (int64_t source = generation->source_capacity; source && source >= shortest; source /= 2)
        STC_TRY(stc_trainer_prepare(trainer, STC_PREDICT, batch_of(generation, 1, source)));
    for (int index = STC_COUNT(chunk_lengths) - 1; index >= 0; index--)
        if (chunk_lengths[index] <= generation->longest_chunk)
            STC_TRY(stc_trainer_prepare(trainer, STC_PREDICT,
                                        batch_of(generation, chunk_lengths[index], 0)));
    generation->trainer = trainer;
    return STC_OK;
}

static stc_status check_run(const stc_generation *g, int64_t length, int64_t capacity,
                            stc_token_run run) {
    STC_REQUIRE(run.count == 0 || (run.count > 0 && run.ids),
                "there are no %" PRId64 " tokens to add", run.count);
    STC_REQUIRE(run.count <= capacity - length,
                "it has %" PRId64 " tokens, and %" PRId64 " more do not fit in a cache of %" PRId64
                "; give fewer, or truncate the row",
                length, run.count, capacity);
    for (int64_t i = 0; i < run.count; i++)
        STC_REQUIRE(run.ids[i] >= 0 && run.ids[i] < g->vocabulary,
                    "token %" PRId64 " is %" PRId32 ", outside the vocabulary of %" PRId64, i,
                    run.ids[i], g->vocabulary);
    return STC_OK;
}

// The part of a run that falls in the chunk which starts after `done` of its tokens.
static stc_token_run part_of(stc_token_run run, int64_t done, int64_t chunk) {
    return run.count > done ? (stc_token_run){run.ids + done, stc_min(run.count - done, chunk)}
                            : (stc_token_run){0};
}

static void lay_out_row(stc_generation *g, int64_t row, int64_t chunk, stc_token_run part) {
    const row_state *state = &g->states[row];
    for (int64_t i = 0, at = row * chunk; i < chunk; i++, at++) {
        bool real = i < part.count;
        int64_t position = state->length + i;
        g->entries[IDS][at] = real ? part.ids[i] : 0;
        g->entries[POSITIONS][at] = real ? (int32_t)position : 0;
        g->entries[PLACES][at] =
            real ? (int32_t)(state->slot * g->capacity + position) : STC_IGNORE;
    }
    // A row that gains nothing attends to nothing.
    g->entries[LENGTHS][row] = part.count ? (int32_t)(state->length + part.count) : 0;
    g->entries[SOURCE_LENGTHS][row] = part.count ? (int32_t)state->source_length : 0;
    g->entries[PAST][row] = (int32_t)state->length;
    g->entries[SLOTS][row] = (int32_t)state->slot;
    g->entries[LAST][row] =
        (int32_t)(row % g->micro_batch_rows * chunk + stc_max(part.count - 1, 0));
}

// Runs the rows as they have been laid out. Their LENGTHS tell which have grown, and to what.
static stc_status run_chunk(stc_generation *g, int64_t chunk, int64_t source) {
    stc_tensor logits = {STC_TYPE(STC_F32, g->rows, g->vocabulary), g->chunk_logits};
    STC_TRY(stc_trainer_predict(g->trainer, batch_of(g, chunk, source), &logits, 1));
    for (int64_t row = 0; row < g->rows; row++) {
        if (!g->entries[LENGTHS][row])
            continue;
        g->states[row].length = g->entries[LENGTHS][row];
        g->states[row].has_logits = true;
        memcpy(g->logits + row * g->vocabulary, g->chunk_logits + row * g->vocabulary,
               (size_t)g->vocabulary * sizeof(float));
    }
    return STC_OK;
}

static void lay_out_source(stc_generation *g, int64_t row, int64_t length, stc_token_run source) {
    row_state *state = &g->states[row];
    for (int64_t i = 0, at = row * length; i < length; i++, at++) {
        bool real = i < source.count;
        g->entries[SOURCE_IDS][at] = real ? source.ids[i] : 0;
        g->entries[SOURCE_PLACES][at] =
            real ? (int32_t)(state->slot * g->source_capacity + i) : STC_IGNORE;
    }
    if (source.count)
        *state = (row_state){.source_length = source.count, .slot = state->slot};
    lay_out_row(g, row, 1, (stc_token_run){&g->start_token, source.count > 0});
}

stc_status stc_generation_encode(stc_generation *generation, const stc_token_run *sources) {
    STC_REQUIRE(generation->source_capacity,
                "the model has no encoder; give its prompts to stc_generation_feed");
    STC_REQUIRE(generation->trainer, "the generation has no trainer; call stc_generation_start");
    int64_t longest = 0;
    for (int64_t row = 0; row < generation->rows; row++) {
        STC_TRY(stc_status_wrap(check_run(generation, 0, generation->source_capacity, sources[row]),
                                "the source of row %" PRId64, row));
        longest = stc_max(longest, sources[row].count);
    }
    int64_t length = source_length_for(generation, longest);
    for (int64_t row = 0; row < generation->rows; row++)
        lay_out_source(generation, row, length, sources[row]);
    return longest ? run_chunk(generation, 1, length) : STC_OK;
}

stc_status stc_generation_feed(stc_generation *generation, const stc_token_run *runs) {
    STC_REQUIRE(generation->trainer, "the generation has no trainer; call stc_generation_start");
    int64_t longest = 0;
    for (int64_t row = 0; row < generation->rows; row++) {
        const row_state *state = &generation->states[row];
        STC_TRY(
            stc_status_wrap(check_run(generation, state->length, generation->capacity, runs[row]),
                            "row %" PRId64, row));
        STC_REQUIRE(!generation->source_capacity || state->source_length || !runs[row].count,
                    "row %" PRId64 " has no source; give it one with stc_generation_encode", row);
        longest = stc_max(longest, runs[row].count);
    }
    for (int64_t done = 0, chunk = 0; done < longest; done += chunk) {
        chunk = chunk_for(longest - done);
        for (int64_t row = 0; row < generation->rows; row++)
            lay_out_row(generation, row, chunk, part_of(runs[row], done, chunk));
        STC_TRY(run_chunk(generation, chunk, 0));
    }
    return STC_OK;
}

static bool has_row(const stc_generation *g, int64_t row) {
    return row >= 0 && row < g->rows;
}

float *stc_generation_logits(stc_generation *generation, int64_t row) {
    return has_row(generation, row) && generation->states[row].has_logits
               ? generation->logits + row * generation->vocabulary
               : NULL;
}

int64_t stc_generation_length(const stc_generation *generation, int64_t row) {
    return has_row(generation, row) ? generation->states[row].length : 0;
}

int64_t stc_generation_capacity(const stc_generation *generation) {
    return generation->capacity;
}

stc_status stc_generation_truncate(stc_generation *generation, int64_t row, int64_t length) {
    STC_REQUIRE(has_row(generation, row), "a generation of %" PRId64 " rows has no row %" PRId64,
                generation->rows, row);
    row_state *state = &generation->states[row];
    STC_REQUIRE(length >= 0 && length <= state->length,
                "row %" PRId64 " has %" PRId64 " tokens, and cannot be truncated to %" PRId64, row,
                state->length, length);
    state->has_logits &= length == state->length;
    state->length = length;
    return STC_OK;
}

bool stc_is_generating(stc_graph *graph) {
    return stc_graph_mode(graph) == STC_PREDICT && stc_batch_has(graph, STC_CACHE_PLACES);
}
