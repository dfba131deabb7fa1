// Every collective, forward against plain loops and backward against finite differences of the loss
// summed over all ranks. Any rank can work out any other's data, which is different on each.
#include "collectives/conformance.h"

#include "collectives/group.h"

#include <math.h>

enum { MOST_RANKS = 8, MOST_TENSORS = 3, MOST_ELEMENTS = 256 };

typedef enum kind {
    ALL_REDUCE,
    ALL_GATHER,
    REDUCE_SCATTER,
    EVEN_ALL_TO_ALL,
    ALL_TO_ALL,
    BROADCAST,
    RING
} kind;

typedef struct sample {
    kind kind;
    stc_reduction reduction;
    int count; // of tensors
    int axes[MOST_TENSORS];
} sample;

static const sample samples[] = {
    {ALL_REDUCE, STC_SUM, 1, {0}},
    {ALL_REDUCE, STC_MEAN, 1, {0}},
    {ALL_REDUCE, STC_MINIMUM, 1, {0}},
    {ALL_REDUCE, STC_MAXIMUM, 1, {0}},
    {ALL_REDUCE, STC_SUM, 3, {0}},
    {ALL_GATHER, STC_SUM, 1, {0}},
    {ALL_GATHER, STC_SUM, 1, {1}},
    {ALL_GATHER, STC_SUM, 1, {2}},
    {ALL_GATHER, STC_SUM, 3, {2, 0, 1}},
    {REDUCE_SCATTER, STC_SUM, 1, {0}},
    {REDUCE_SCATTER, STC_MEAN, 1, {1}},
    {REDUCE_SCATTER, STC_MAXIMUM, 1, {0}},
    {REDUCE_SCATTER, STC_SUM, 3, {1, 0, 2}},
    {EVEN_ALL_TO_ALL, STC_SUM, 1, {0}},
    {ALL_TO_ALL, STC_SUM, 1, {0}},
    {BROADCAST, STC_SUM, 1, {0}},
    {RING, STC_SUM, 1, {0}},
};

_Thread_local int conformance_gpu = -1;

stc_runner_options conformance_options(stc_runner_options options) {
    if (conformance_gpu >= 0 && !options.eager) {
        options.device = STC_CUDA;
        options.gpu = conformance_gpu;
    }
    return options;
}

typedef struct trial {
    const sample *sample;
    stc_group *group;
    stc_dtype dtype;
    stc_graph *graph;
    stc_value x[MOST_TENSORS], y[MOST_TENSORS], dy[MOST_TENSORS];
    stc_tensor x_data[MOST_TENSORS], dy_data[MOST_TENSORS];
    double memory[2][MOST_TENSORS][MOST_ELEMENTS];
} trial;

// Small integers, so that sums of them are exact in any dtype and any order.
static double datum(int rank, int tensor, int64_t element) {
    return (double)(stc_random_bits(stc_random_derive((uint64_t)rank, (uint64_t)tensor),
                                    (uint32_t)element) %
                    41) -
           20;
}

// How many entries one rank sends another. Some are 0.
static int64_t run_between(const trial *t, int from, int to) {
    return t->sample->kind == EVEN_ALL_TO_ALL ? 1 : (from + 2 * to + 1) % 3;
}

static stc_type type_of_x(const trial *t, int tensor) {
    stc_type type = STC_TYPE(t->dtype, tensor ? 1 : 2, tensor == 1 ? 1 : 3, 1 + (tensor != 2));
    if (t->sample->kind == REDUCE_SCATTER) {
        type.shape[t->sample->axes[tensor]] = t->group->size;
    } else if (t->sample->kind == EVEN_ALL_TO_ALL || t->sample->kind == ALL_TO_ALL) {
        type = STC_TYPE(t->dtype, 0, 2);
        for (int to = 0; to < t->group->size; to++)
            type.shape[0] += run_between(t, t->group->rank, to);
    }
    return type;
}

static double reduced(const trial *t, int tensor, int64_t element) {
    stc_reduction reduction = t->sample->reduction;
    double result = datum(0, tensor, element);
    for (int rank = 1; rank < t->group->size; rank++) {
        double x = datum(rank, tensor, element);
        result = reduction == STC_MINIMUM   ? fmin(result, x)
                 : reduction == STC_MAXIMUM ? fmax(result, x)
                                            : result + x;
    }
    return reduction == STC_MEAN ? result / t->group->size : result;
}

static double sent_to_this_rank(const trial *t, int64_t element) {
    int from = 0;
    for (; element >= 2 * run_between(t, from, t->group->rank); from++)
        element -= 2 * run_between(t, from, t->group->rank);
    for (int to = 0; to < t->group->rank; to++)
        element += 2 * run_between(t, from, to);
    return datum(from, 0, element);
}

static double expected_y(const trial *t, int tensor, int64_t element) {
    int rank = t->group->rank, size = t->group->size;
    stc_type x = type_of_x(t, tensor);
    int64_t block = 1; // the elements of x from the axis on
    for (int axis = t->sample->axes[tensor]; axis < x.axes; axis++)
        block *= x.shape[axis];
    switch (t->sample->kind) {
    case ALL_REDUCE:
        return reduced(t, tensor, element);
    case ALL_GATHER:
        return datum((int)(element / block % size), tensor,
                     element / block / size * block + element % block);
    case REDUCE_SCATTER:
        block /= size;
        return reduced(t, tensor, (element / block * size + rank) * block + element % block);
    case BROADCAST:
        return datum(size - 1, 0, element);
    case RING:
        return datum((rank + size - 1) % size, 0, element);
    default:
        return sent_to_this_rank(t, element);
    }
}

// Returns a phony that must be a root of backward too, if there is one.
static stc_value record_collective(trial *t) {
    const sample *s = t->sample;
    stc_graph *g = t->graph;
    int rank = t->group->rank, size = t->group->size;
    int64_t sent[MOST_RANKS], received[MOST_RANKS];
    for (int other = 0; other < size; other++) {
        sent[other] = run_between(t, rank, other);
        received[other] = run_between(t, other, rank);
    }
    stc_value phony = STC_ABSENT;
    if (s->kind == ALL_REDUCE) {
        stc_all_reduce_coalesced(g, t->group, t->x, s->count, s->reduction, t->y);
    } else if (s->kind == ALL_GATHER) {
        stc_all_gather_coalesced(g, t->group, t->x, s->count, s->axes, t->y);
    } else if (s->kind == REDUCE_SCATTER) {
        stc_reduce_scatter_coalesced(g, t->group, t->x, s->count, s->reduction, s->axes, t->y);
    } else if (s->kind == BROADCAST) {
        t->y[0] = stc_broadcast(g, t->group, t->x[0], size - 1);
    } else if (s->kind == RING) {
        if (rank == 0)
            phony = stc_send(g, t->group, t->x[0], 1);
        t->y[0] = stc_receive(g, t->group, type_of_x(t, 0), (rank + size - 1) % size, true);
        if (rank != 0)
            phony = stc_send(g, t->group, t->x[0], (rank + 1) % size);
    } else {
        bool even = s->kind == EVEN_ALL_TO_ALL;
        t->y[0] = stc_all_to_all(g, t->group, t->x[0], even ? NULL : sent, even ? NULL : received);
    }
    return phony;
}

static bool has_gradient(const trial *t) {
    return t->sample->reduction <= STC_MEAN && stc_dtype_is_real(t->dtype);
}

static stc_status record(trial *t) {
    STC_TRY(stc_graph_create(NULL, &t->graph));
    for (int i = 0; i < t->sample->count; i++) {
        t->x_data[i] = (stc_tensor){type_of_x(t, i), t->memory[0][i]};
        t->x[i] = stc_input(t->graph, STC_INPUT_VARIABLE, t->x_data[i].type);
        for (int64_t e = 0; e < stc_type_elements(t->x_data[i].type); e++)
            stc_tensor_set(&t->x_data[i], e, datum(t->group->rank, i, e));
    }
    stc_root roots[MOST_TENSORS + 1] = {{.value = record_collective(t)}};
    int count = roots[0].value.id != 0;
    for (int i = 0; i < t->sample->count; i++) {
        t->dy_data[i] = (stc_tensor){stc_value_type(t->graph, t->y[i]), t->memory[1][i]};
        t->dy[i] = stc_input(t->graph, STC_INPUT_CONSTANT, t->dy_data[i].type);
        roots[count++] = (stc_root){t->y[i], t->dy[i]};
        for (int64_t e = 0; e < stc_type_elements(t->dy_data[i].type); e++)
            stc_tensor_set(&t->dy_data[i], e, datum(t->group->rank, 10 + i, e));
    }
    stc_differentiate(t->graph, roots, has_gradient(t) ? count : 0);
    return stc_graph_status(t->graph);
}

// Runs forward, and sums y * dy over all tensors and all ranks.
static stc_status total_loss(const trial *t, stc_runner *runner, double *out_loss) {
    double losses[MOST_RANKS] = {0};
    STC_TRY(stc_runner_forward(runner));
    for (int i = 0; i < t->sample->count; i++) {
        stc_tensor y;
        STC_TRY(stc_runner_read(runner, t->y[i], &y));
        for (int64_t e = 0; e < stc_type_elements(y.type); e++)
            losses[t->group->rank] += stc_tensor_get(&y, e) * stc_tensor_get(&t->dy_data[i], e);
    }
    STC_TRY(stc_group_gather_bytes(t->group, "the losses", losses, sizeof(double)));
    *out_loss = 0;
    for (int rank = 0; rank < t->group->size; rank++)
        *out_loss += losses[rank];
    return STC_OK;
}

// The ranks take turns to move each of their elements. The loss is linear, so a step of 1 will do.
static stc_status find_slopes(const trial *t, stc_runner *runner, double slopes[][MOST_ELEMENTS]) {
    double before = 0, after = 0;
    STC_TRY(total_loss(t, runner, &before));
    for (int turn = 0; turn < t->group->size * t->sample->count; turn++) {
        int mover = turn / t->sample->count, i = turn % t->sample->count;
        int64_t count = stc_type_elements(t->x_data[i].type);
        STC_TRY(stc_group_broadcast_bytes(t->group, "a count", mover, &count, sizeof count));
        for (int64_t e = 0; e < count; e++) {
            bool own = mover == t->group->rank;
            if (own)
                stc_tensor_set(&t->x_data[i], e, datum(mover, i, e) + 1);
            STC_TRY(total_loss(t, runner, &after));
            if (own) {
                stc_tensor_set(&t->x_data[i], e, datum(mover, i, e));
                slopes[i][e] = after - before;
            }
        }
    }
    return STC_OK;
}

static stc_status check_run(const trial *t, stc_runner *runner, double slopes[][MOST_ELEMENTS]) {
    double tolerance = t->sample->reduction != STC_MEAN ? 0 : t->dtype == STC_F64 ? 1e-11 : 1e-5;
    STC_TRY(stc_runner_forward(runner));
    STC_TRY(stc_runner_backward(runner));
    for (int i = 0; i < t->sample->count; i++) {
        stc_tensor y, dx;
        STC_TRY(stc_runner_read(runner, t->y[i], &y));
        for (int64_t e = 0; e < stc_type_elements(y.type); e++)
            CHECK(fabs(stc_tensor_get(&y, e) - expected_y(t, i, e)) <= tolerance,
                  "y is wrong at %d", (int)e);
        for (int64_t e = 0; e < stc_type_elements(t->x_data[i].type); e++)
            CHECK(stc_tensor_get(&t->x_data[i], e) == datum(t->group->rank, i, e), "x was changed");
        if (!has_gradient(t))
            continue;
        STC_TRY(stc_runner_read(runner, stc_gradient(t->graph, t->x[i]), &dx));
        for (int64_t e = 0; e < stc_type_elements(dx.type); e++)
            CHECK(fabs(stc_tensor_get(&dx, e) - slopes[i][e]) <= tolerance, "dx is wrong at %d",
                  (int)e);
    }
    return STC_OK;
}

// The first run, in f64, also finds the slopes that all runs are held to.
static stc_status run_trial(trial *t, int run, double slopes[][MOST_ELEMENTS]) {
    STC_TRY(record(t));
    // Each rank orders its nodes in a way of its own.
    stc_runner_options options = {.eager = run % 2 == 0,
                                  .shuffle = (uint64_t)run * (uint64_t)t->group->rank,
                                  .outputs = t->y,
                                  .output_count = t->sample->count};
    options = conformance_options(options);
    stc_runner *runner = NULL;
    stc_status status = stc_runner_create(t->graph, &options, &runner);
    for (int i = 0; !status && i < 2 * t->sample->count; i++)
        status = stc_runner_bind(runner, (i % 2 ? t->dy : t->x)[i / 2], t->memory[i % 2][i / 2]);
    if (!status && run == 0 && has_gradient(t))
        status = find_slopes(t, runner, slopes);
    if (!status)
        status = check_run(t, runner, slopes);
    stc_runner_destroy(runner);
    return status;
}

stc_status conform_collectives(stc_group *group) {
    static const stc_dtype dtypes[] = {STC_F64, STC_F64, STC_F32, STC_F32, STC_I64, STC_I32};
    for (int index = 0; index < STC_COUNT(samples); index++) {
        double slopes[MOST_TENSORS][MOST_ELEMENTS] = {{0}};
        for (int run = 0; run < STC_COUNT(dtypes); run++) {
            trial t = {.sample = &samples[index], .group = group, .dtype = dtypes[run]};
            if ((t.sample->kind == RING && group->size == 1) ||
                (t.sample->reduction == STC_MEAN && !stc_dtype_is_real(t.dtype)))
                continue;
            stc_status status = run_trial(&t, run, slopes);
            stc_graph_destroy(t.graph);
            STC_TRY(
                stc_status_wrap(status, "sample %d, run %d, on %d ranks", index, run, group->size));
        }
    }
    return STC_OK;
}
