// Layers that are alike are timed once. In a step, a rank's other layers push this one's weights
// out of the cache, so a row of copies of the layer runs in its place.
#include "train/setup/profiler.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "collectives/group.h"
#include "model/batch/padding_rows.h"
#include "planner/cost/layer_cost.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 5, // after one to warm up
    MOST_COPIES = 16,
    LEAST_STAGE_BYTES = 1 << 20,
    MOST_STAGE_BYTES = 64 << 20, // more than a cache holds
};

// It outlasts a rank that has been abandoned.
typedef struct profiler {
    const stc_compiled_model *compiled;
    stc_batch example;
    const char *row_lengths;
    int threads;
    int64_t stage_bytes; // of weights and gradients on a rank
    int *copies;         // by layer
    int *representative; // by layer: the first that is like it

    // By rank, and then by layer and phase. The last is the seconds that it takes to copy half of
    // `stage_bytes`.
    int figure_count;
    double *figures;
} profiler;

// One rank's memory, for one layer.
typedef struct layer_buffers {
    stc_heap heap;
    stc_executor *executor;
    stc_block workspace, staging;
    stc_block *blocks; // for each copy, its arguments and then their prepacked weights
    void **addresses;
    int count;
} layer_buffers;

static bool are_alike(const stc_compiled_model *compiled, int first, int second) {
    const stc_executable *a = &compiled->executables[first];
    const stc_executable *b = &compiled->executables[second];
    bool alike =
        a->argument_count == b->argument_count && memcmp(a->start, b->start, sizeof a->start) == 0;
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
        alike &= a->cost[phase] == b->cost[phase];
    for (int i = 0; alike && i < a->start[STC_PHASE_COUNT]; i++)
        alike = a->steps[i].node->op == b->steps[i].node->op;
    return alike;
}

// Documents have their usual length, or more if they would be too many.
static void fill_flattened(const stc_compiled_model *compiled, const char *name,
                           const stc_tensor *input) {
    stc_flattening known = compiled->flattening;
    int64_t tokens = stc_batch_find(compiled->shapes, STC_POSITIONS)->type.shape[1];
    int64_t length = stc_max(known.usual, known.most ? stc_divide_up(tokens, known.most) : 1);
    if (strcmp(name, known.lengths) == 0)
        stc_tensor_set(input, 0, (double)tokens);
    for (int64_t at = 0; strcmp(name, STC_POSITIONS) == 0 && at < tokens; at++)
        stc_tensor_set(input, at, (double)(at % length));
}

// It stays as it is unless the tensor holds the lengths of padded rows, or of their sources.
static stc_status find_full_length(const profiler *p, const char *tensor, int64_t *length) {
    if (!p->row_lengths || p->compiled->flattening.lengths)
        return STC_OK;
    stc_length_buckets buckets;
    STC_TRY(stc_length_buckets_of(p->compiled->shapes, p->row_lengths, (stc_row_statistics){0},
                                  false, &buckets));
    if (strcmp(tensor, p->row_lengths) == 0)
        *length = buckets.lengths[0];
    else if (strcmp(tensor, STC_SOURCE_LENGTHS) == 0)
        *length = buckets.sources[0];
    return STC_OK;
}

// Rows are given their full length, as a kernel may skip what lies beyond it.
static stc_status copy_input(const profiler *p, layer_buffers *b, const stc_logical_buffer *buffer,
                             void *to) {
    const stc_batch_tensor *tensor = stc_batch_find(p->example, buffer->tensor);
    stc_device *device = b->executor->device;
    STC_TRY(stc_reserve_on_host(device, &b->staging, buffer->bytes + 1));
    stc_tensor micro_batch = {stc_batch_find(p->compiled->shapes, buffer->tensor)->type,
                              b->staging.data};
    int64_t length = 0;
    STC_TRY(find_full_length(p, buffer->tensor, &length));
    memset(micro_batch.data, 0, (size_t)buffer->bytes);
    if (p->compiled->has_row_mask && strcmp(buffer->tensor, STC_ROW_MASK) == 0) {
        stc_write_row_mask(p->compiled->rows, (stc_batch_part){0}, micro_batch.data);
    } else if (p->compiled->flattening.lengths) {
        fill_flattened(p->compiled, buffer->tensor, &micro_batch);
    } else if (length) {
        for (int64_t row = 0; row < p->compiled->rows; row++)
            stc_tensor_set(&micro_batch, row, (double)length);
    } else if (tensor->data) {
        stc_copy_micro_batch(tensor, (stc_batch_part){0}, micro_batch.type, micro_batch.data);
    }
    device->backend->copy(device, to, micro_batch.data, buffer->bytes);
    return device->backend->synchronize(device);
}

static stc_status allocate_copy(const profiler *p, layer_buffers *b, int layer, stc_block *blocks) {
    const stc_executable *executable = &p->compiled->executables[layer];
    const stc_model_signature *signature = &p->compiled->signature;
    const stc_layer_argument *arguments = signature->layers[layer].arguments.items;
    stc_device *device = b->executor->device;
    int count = executable->argument_count;
    for (int s = 0; s < executable->start[STC_PHASE_COUNT]; s++) {
        const stc_step *step = &executable->steps[s];
        if (step->choice.prepacked_input < 0)
            continue;
        stc_value weight = step->node->inputs[step->choice.prepacked_input];
        int argument = executable->places[stc_index(executable->graph, weight)].argument;
        if (executable->arguments[argument].wants_prepacked)
            STC_TRY(stc_device_reserve(
                device, &blocks[count + argument],
                device->backend->prepack_bytes(stc_value_type(executable->graph, weight))));
    }
    for (int i = 0; i < count; i++) {
        STC_TRY(stc_device_reserve(device, &blocks[i], executable->arguments[i].bytes));
        const stc_logical_buffer *buffer = arguments[i].role == STC_ROLE_BUFFER
                                               ? &signature->buffers.items[arguments[i].index]
                                               : NULL;
        if (buffer && buffer->kind == STC_BUFFER_BATCH && blocks[i].data)
            STC_TRY(copy_input(p, b, buffer, blocks[i].data));
        else // a page that was never written is read from the cache, wherever it lies
            device->backend->copy(device, blocks[i].data, NULL, blocks[i].bytes);
        device->backend->copy(device, blocks[count + i].data, NULL, blocks[count + i].bytes);
    }
    return STC_OK;
}

static stc_status allocate_layer(const profiler *p, layer_buffers *b, int layer) {
    const stc_executable *executable = &p->compiled->executables[layer];
    int each = 2 * executable->argument_count, count = each * p->copies[layer];
    b->blocks = STC_NEW(&b->heap, stc_block, count);
    b->addresses = STC_NEW(&b->heap, void *, count);
    if (!b->blocks || !b->addresses)
        return stc_out_of_memory();
    b->count = count;
    for (int first = 0; first < count; first += each)
        STC_TRY(allocate_copy(p, b, layer, &b->blocks[first]));
    for (int i = 0; i < count; i++) // all share one scratch block, as a rank's layers do
        b->addresses[i] = b->blocks[i % each == STC_BLOCK_SCRATCH ? STC_BLOCK_SCRATCH : i].data;
    return stc_device_reserve(b->executor->device, &b->workspace,
                              stc_workspace_bytes(executable->workspace, p->threads));
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *times) {
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

static stc_status time_phase(const profiler *p, layer_buffers *b, int layer, int copy,
                             stc_phase phase, stc_time_range *out_time) {
    const stc_executable *executable = &p->compiled->executables[layer];
    stc_device *device = b->executor->device;
    void **arguments = b->addresses + (int64_t)2 * copy * executable->argument_count;
    stc_frame frame = {.arguments = arguments,
                       .prepacked = arguments + executable->argument_count,
                       .workspace = b->workspace.data,
                       .replays = &b->executor->replays};
    device->backend->stamp(device, &out_time->start);
    STC_TRY(stc_executable_run(executable, phase, device, &frame));
    device->backend->stamp(device, &out_time->end);
    return stc_executor_failure(b->executor);
}

// Each round is a stage's F and then its B.
static stc_status time_layer(const profiler *p, layer_buffers *b, int layer, double *figures) {
    int copies = p->copies[layer];
    double times[STC_PHASE_COUNT][ROUNDS + 1] = {{0}};
    for (int round = 0; round <= ROUNDS; round++) {
        stc_time_range at[MOST_COPIES][STC_PHASE_COUNT] = {0};
        for (int copy = 0; copy < copies; copy++)
            STC_TRY(time_phase(p, b, layer, copy, STC_PHASE_FORWARD, &at[copy][STC_PHASE_FORWARD]));
        for (int copy = copies - 1; copy >= 0; copy--)
            for (stc_phase phase = STC_PHASE_INPUT; phase < STC_PHASE_COUNT; phase++)
                STC_TRY(time_phase(p, b, layer, copy, phase, &at[copy][phase]));
        STC_TRY(b->executor->device->backend->synchronize(b->executor->device));
        for (int i = 0; i < copies * STC_PHASE_COUNT; i++) {
            stc_time_range time = at[i / STC_PHASE_COUNT][i % STC_PHASE_COUNT];
            times[i % STC_PHASE_COUNT][round] += (time.end - time.start) / copies;
        }
        atomic_fetch_add(&b->executor->progress, 1);
    }
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
        figures[layer * STC_PHASE_COUNT + phase] = median(times[phase] + 1);
    return STC_OK;
}

static stc_status time_memory(const profiler *p, stc_device *device, double *out_seconds) {
    stc_block block = {0};
    double at[ROUNDS + 1], times[ROUNDS];
    STC_TRY(stc_device_reserve(device, &block, p->stage_bytes));
    device->backend->copy(device, block.data, NULL, block.bytes);
    for (int round = 0; round <= ROUNDS; round++) {
        device->backend->copy(device, block.data, block.data + block.bytes / 2, block.bytes / 2);
        device->backend->stamp(device, &at[round]);
    }
    stc_status status = device->backend->synchronize(device);
    stc_device_release(device, &block);
    STC_TRY(status);
    for (int round = 0; round < ROUNDS; round++)
        times[round] = at[round + 1] - at[round];
    *out_seconds = median(times);
    return STC_OK;
}

static stc_status profile_rank(stc_executor *executor, void *context) {
    const profiler *p = context;
    stc_device *device = executor->device;
    layer_buffers b = {.executor = executor};
    double *figures = p->figures + (int64_t)executor->rank * p->figure_count;
    stc_status status = time_memory(p, device, &figures[p->figure_count - 1]);
    for (int layer = 0; !status && layer < p->compiled->signature.layer_count; layer++) {
        if (p->representative[layer] != layer)
            continue;
        status = allocate_layer(p, &b, layer);
        if (!status)
            status = time_layer(p, &b, layer, figures);
        status = stc_status_wrap(status, "profiling layer '%s'",
                                 p->compiled->graphs[layer]->options.name);
        stc_replays_clear(&executor->replays, device);
        for (; b.count > 0; b.count--)
            stc_device_release(device, &b.blocks[b.count - 1]);
    }
    stc_device_release(device, &b.workspace);
    stc_release_on_host(device, &b.staging);
    stc_heap_clear(&b.heap);
    return status;
}

// There are never more copies than the model has such layers.
static bool may_add_copy(const profiler *p, const stc_layer_cost *cost, int copies) {
    double bytes =
        cost->own.used + cost->own.summed + cost->saved_for_input + cost->saved_for_weight;
    return !copies || (copies < MOST_COPIES && (copies + 1) * bytes <= (double)p->stage_bytes);
}

static stc_status prepare_profiler(profiler *p, const stc_planner_input *input, stc_degrees degrees,
                                   int ranks, stc_heap *heap) {
    const stc_compiled_model *compiled = input->splits->typical;
    const stc_layer_cost *costs = NULL;
    STC_TRY(stc_compute_layer_costs(&input->split.compiled, input->options, input->splits, heap,
                                    &costs));
    int layers = compiled->signature.layer_count;
    *p = (profiler){.compiled = compiled,
                    .example = input->example,
                    .row_lengths = input->split.row_lengths,
                    .threads = degrees.threads,
                    .copies = STC_NEW(heap, int, layers),
                    .representative = STC_NEW(heap, int, layers),
                    .figure_count = layers * STC_PHASE_COUNT + 1};
    p->figures = STC_NEW(heap, double, (int64_t)ranks * p->figure_count);
    if (!p->copies || !p->representative || !p->figures)
        return stc_out_of_memory();
    double bytes = 0;
    for (int layer = 0; layer < layers; layer++) {
        bytes += costs[layer].own.used + costs[layer].own.summed;
        while (!are_alike(compiled, p->representative[layer], layer) &&
               p->representative[layer] < layer)
            p->representative[layer]++;
    }
    p->stage_bytes =
        (int64_t)fmin(fmax(bytes / degrees.ranks, LEAST_STAGE_BYTES), MOST_STAGE_BYTES);
    for (int layer = 0; layer < layers; layer++) {
        int *copies = &p->copies[p->representative[layer]];
        *copies += may_add_copy(p, &costs[layer], *copies);
    }
    return STC_OK;
}

static stc_status run_profiler(profiler *p, const stc_worker_threads_options *options,
                               stc_worker_threads **workers) {
    STC_TRY(stc_worker_threads_start(options, workers));
    STC_TRY(stc_worker_threads_run(*workers, profile_rank, p));
    stc_worker_threads_destroy(*workers, NULL, NULL);
    *workers = NULL;
    return STC_OK;
}

// A step goes at the pace of its slowest rank, or at their mean if the others steal its work.
static double joint_seconds(const profiler *p, int figure, int ranks, bool steals_work) {
    double slowest = 0, speeds = 0;
    for (int rank = 0; rank < ranks; rank++) {
        double seconds = p->figures[rank * p->figure_count + figure];
        slowest = fmax(slowest, seconds);
        speeds += 1 / fmax(seconds, 1e-12);
    }
    return steals_work ? ranks / speeds : slowest;
}

// The first rank's figures become those of all together, and every layer gets its representative's.
static void combine_figures(profiler *p, int ranks, bool steals_work) {
    for (int i = 0; i < p->figure_count; i++)
        p->figures[i] = joint_seconds(p, i, ranks, steals_work);
    for (int i = 0; i < p->figure_count - 1; i++)
        p->figures[i] = p->figures[p->representative[i / STC_PHASE_COUNT] * STC_PHASE_COUNT +
                                   i % STC_PHASE_COUNT];
}

stc_status stc_measure_profile(const stc_planner_input *input, const stc_chosen_layout *layout,
                               stc_worker_threads_options options, stc_heap *heap,
                               stc_worker_threads **workers, stc_profile *out_profile) {
    const stc_hardware *hardware = input->hardware;
    STC_REQUIRE(hardware->backend->open, "a profile needs the real device, not a described one");
    stc_group *world = options.world;
    stc_degrees degrees = layout->degrees;
    degrees.threads = options.threads;
    options.world = NULL;
    options.steals_work = false;
    options.ranks =
        hardware->world_size
            ? 1
            : (int)stc_min(options.ranks, stc_max(1, hardware->rates.processors / options.threads));

    out_profile->layout = *layout;
    out_profile->layout.layers_per_stage =
        stc_heap_copy(heap, layout->layers_per_stage, (size_t)layout->stages * sizeof(int));
    profiler *p = STC_NEW(heap, profiler, 1);
    if (!p || !out_profile->layout.layers_per_stage)
        return stc_group_settle(world, stc_out_of_memory());
    stc_status status = prepare_profiler(p, input, degrees, options.ranks, heap);
    STC_TRY(stc_group_settle(world, status ? status : run_profiler(p, &options, workers)));
    combine_figures(p, options.ranks, stc_steals_work(layout));
    if (world)
        STC_TRY(stc_group_broadcast_bytes(world, "a profile", 0, p->figures,
                                          p->figure_count * (int64_t)sizeof(double)));
    out_profile->layer_seconds = p->figures;
    out_profile->memory_bandwidth =
        (double)p->stage_bytes / fmax(p->figures[p->figure_count - 1], 1e-9);
    return STC_OK;
}
