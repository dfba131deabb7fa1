// Weights, gradients and moments on their way to and from the slices of tp ranks.
#include "train/state/placed_net.h"

#include <stdatomic.h>

SCRATCH_SUITE(slices);

enum { MOST_RANKS = 8, MOST_ELEMENTS = 7 * 3 * INNER };

static int64_t elements_of(const net *n, int parameter) {
    return stc_type_elements(n->weights[parameter].type);
}

static void expect_weights(stc_trainer *trainer, const net *n) {
    for (int index = 0; index < PLACED_PARAMETERS; index++) {
        stc_tensor read = trainer_weights(trainer, index);
        expect_close(&read, &n->weights[index], 0, "a weight");
    }
}

// ---- Loading ----

// It counts how often each element is asked for.
typedef struct counting_source {
    const net *net;
    int spoilt; // a parameter that it gives wrong, or -1
    atomic_char counts[PLACED_PARAMETERS][MOST_ELEMENTS];
} counting_source;

static stc_status read_and_count(void *context, const stc_parameter_info *info, int64_t first,
                                 int64_t count, void *out_data) {
    counting_source *source = context;
    int index = info->name[1] - '0';
    if (first < 0 || count <= 0 || first + count > elements_of(source->net, index))
        return stc_fail(STC_FAILED, "%s was asked for padding", info->name);
    for (int64_t at = 0; at < count; at++) {
        source->counts[index][first + at]++;
        ((float *)out_data)[at] =
            index == source->spoilt ? 0 : ((float *)source->net->weights[index].data)[first + at];
    }
    return STC_OK;
}

typedef struct loading {
    const net *net;
    stc_batch batch;
    stc_trainer_options options;
    counting_source sources[MOST_RANKS]; // threads share the first
    float loaded[PLACED_PARAMETERS][MOST_ELEMENTS];
    atomic_int wrong_ranges;
} loading;

static loading *loading_on(stc_trainer_options options) {
    loading *l = lasting(sizeof *l);
    l->net = placed_net();
    l->batch = vectors_of(1);
    l->options = options;
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        l->sources[rank].net = l->net;
        l->sources[rank].spoilt = -1;
    }
    return l;
}

static void ignore_warning(void *context, const char *warning) {
    (void)context, (void)warning;
}

static stc_status create_from(const net *n, stc_batch batch, stc_trainer_options options,
                              stc_trainer **out_trainer) {
    stc_model *model = NULL;
    STC_TRY(net_model(n, &model));
    options.warn = ignore_warning;
    stc_status status = stc_trainer_create(model, batch, &options, out_trainer);
    stc_model_destroy(model);
    return status;
}

static bool holds_net_weights(stc_trainer *trainer, const net *n, int index, int rank) {
    float held[MOST_ELEMENTS];
    stc_parameter parameter = {index + 1};
    stc_status status = stc_trainer_read_ranges(trainer, STC_WEIGHTS, parameter, rank, held);
    bool same = !status;
    stc_status_free(status);
    int64_t done = 0;
    for (stc_shard range = {0}; (range = stc_trainer_next_range(trainer, STC_WEIGHTS, parameter,
                                                                rank, range.first + range.count))
                                    .count;
         done += range.count)
        for (int64_t at = 0; at < range.count; at++)
            same &= held[done + at] == ((float *)n->weights[index].data)[range.first + at];
    return same;
}

static stc_status load(stc_group *world, void *context) {
    loading *l = context;
    int rank = world ? stc_group_rank(world) : 0;
    stc_trainer_options options = l->options;
    options.world = world;
    options.weights = (stc_weight_source){read_and_count, .context = &l->sources[rank]};
    stc_trainer *trainer = NULL;
    stc_status status = create_from(l->net, l->batch, options, &trainer);
    for (int index = 0; !status && index < PLACED_PARAMETERS; index++) {
        l->wrong_ranges += !holds_net_weights(trainer, l->net, index, rank);
        status = stc_trainer_read(trainer, STC_WEIGHTS, (stc_parameter){index + 1}, 0,
                                  elements_of(l->net, index), rank ? NULL : l->loaded[index]);
    }
    stc_trainer_destroy(trainer);
    return status;
}

static void expect_loaded(const loading *l) {
    cr_assert_eq(l->wrong_ranges, 0);
    for (int index = 0; index < PLACED_PARAMETERS; index++)
        cr_assert_arr_eq(l->loaded[index], l->net->weights[index].data,
                         (size_t)stc_type_bytes(l->net->weights[index].type));
}

Test(slices, threads_that_shard_their_slices_ask_for_each_element_once) {
    for (int exact = 0; exact < 2; exact++) {
        loading *l = loading_on(mesh_number(2));
        l->options.sharding.exact = exact;
        EXPECT_OK(load(NULL, l));
        expect_loaded(l);
        for (int index = 0; index < PLACED_PARAMETERS; index++) {
            int copies = index == GAIN  ? l->options.tensor_parallel
                         : index == OWN ? l->options.replicas
                                        : 1;
            for (int64_t at = 0; at < elements_of(l->net, index); at++)
                if (l->sources[0].counts[index][at] != copies)
                    cr_assert_fail("element %ld of p%d", at, index);
        }
    }
}

Test(slices, a_rank_of_a_world_asks_for_its_own_slices_and_no_more) {
    for (int exact = 0; exact < 2; exact++) {
        loading *l = loading_on(mesh_number(5));
        l->options.sharding.exact = exact;
        EXPECT_OK(stc_run_ranks(MOST_RANKS, 60, load, l));
        expect_loaded(l);
        for (int rank = 0; rank < MOST_RANKS; rank++)
            for (int index = 0; index < PLACED_PARAMETERS; index++)
                for (int64_t at = 0; at < elements_of(l->net, index); at++) {
                    int owner = tp_rank_of(l->net, index, at, &l->options);
                    if (l->sources[rank].counts[index][at] != (owner < 0 || owner == rank % 4))
                        cr_assert_fail("rank %d, element %ld of p%d", rank, at, index);
                }
    }
}

// On a mesh of 2 replicas, 2 cp ranks and 2 tp ranks, whose cp ranks shard the weights.
Test(slices, ranks_that_must_hold_the_same_are_refused_other_weights) {
    static const struct {
        int parameter;
        unsigned ranks;
        const char *cause;
    } cases[] = {{DOWN, 1U << 5, "rank 5 other weights than rank 1"},
                 {GAIN, 0xaa, "other weights than rank"},
                 {OWN, 1U << 7, "rank 7 other weights than rank 5"},
                 {OWN, 0xf0, NULL}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        loading *l = loading_on(mesh_number(6));
        for (int rank = 0; rank < MOST_RANKS; rank++)
            l->sources[rank].spoilt = cases[i].ranks >> rank & 1 ? cases[i].parameter : -1;
        stc_status status = stc_run_ranks(MOST_RANKS, 60, load, l);
        if (cases[i].cause)
            EXPECT_ERROR(status, STC_INVALID, cases[i].cause);
        else
            EXPECT_OK(status);
    }
}

Test(slices, in_a_broadcast_each_element_is_read_once_and_an_ignored_one_once_for_each_replica) {
    loading *l = loading_on(mesh_number(6));
    l->options.sharding.broadcast = true;
    EXPECT_OK(stc_run_ranks(MOST_RANKS, 60, load, l));
    expect_loaded(l);
    for (int rank = 0; rank < MOST_RANKS; rank++)
        for (int index = 0; index < PLACED_PARAMETERS; index++)
            for (int64_t at = 0; at < elements_of(l->net, index); at++) {
                int reader = index == GAIN ? 0 : tp_rank_of(l->net, index, at, &l->options);
                bool reads = rank == reader || (index == OWN && rank == reader + 4);
                if (l->sources[rank].counts[index][at] != reads)
                    cr_assert_fail("rank %d, element %ld of p%d", rank, at, index);
            }
}

Test(slices, fresh_weights_are_those_of_one_rank_that_has_them_whole) {
    net *n = placed_net();
    for (int index = 0; index < PLACED_PARAMETERS; index++)
        n->options[index].deviation = 1;
    stc_trainer *whole = NULL;
    EXPECT_OK(create_from(n, vectors_of(1), (stc_trainer_options){.ranks = 1}, &whole));
    for (int mesh = 0; mesh < MESHES; mesh++) {
        stc_trainer_options options = mesh_number(mesh);
        options.sharding.exact = mesh % 2 == 0;
        stc_trainer *trainer = NULL;
        EXPECT_OK(create_from(n, vectors_of(1), options, &trainer));
        expect_same_state(trainer, whole);
        stc_trainer_destroy(trainer);
    }
    stc_trainer_destroy(whole);
}

// ---- Reading and writing ----

// In ranges that begin and end anywhere.
static void write_and_read(stc_trainer *trainer, stc_state state, int index, stc_tensor values) {
    stc_tensor read = lasting_tensor(values.type);
    int64_t elements = stc_type_elements(values.type);
    for (int reads = 0; reads < 2; reads++) {
        for (int64_t first = 0, count = 0; first < elements; first += count) {
            count = reads ? 3001 : 4099;
            count = count < elements - first ? count : elements - first;
            stc_parameter parameter = {index + 1};
            EXPECT_OK(reads ? stc_trainer_read(trainer, state, parameter, first, count,
                                               (float *)read.data + first)
                            : stc_trainer_write(trainer, state, parameter, first, count,
                                                (float *)values.data + first));
        }
    }
    expect_close(&read, &values, 0, "what was written");
}

static void write_everything(stc_trainer *trainer, const net *n) {
    EXPECT_OK(stc_trainer_backward(trainer, vectors_of(1), NULL));
    for (int index = 0; index < PLACED_PARAMETERS; index++) {
        stc_state last = index <= GAIN ? STC_SECOND_MOMENT : STC_WEIGHTS;
        for (stc_state state = STC_WEIGHTS; state <= last; state++) {
            stc_tensor values = random_tensor(n->weights[index].type, 10U * index + state);
            for (int64_t at = 0; at < elements_of(n, index); at++)
                stc_tensor_set(&values, at,
                               stc_tensor_get(&values, at) * stc_tensor_get(&values, at) / INNER);
            write_and_read(trainer, state, index, values);
        }
    }
    EXPECT_OK(stc_trainer_update(trainer, NULL));
    EXPECT_OK(train_on_vectors(trainer, 2, 2));
}

// The steps show that every copy was written, and that the layers find each element in its place.
Test(slices, what_is_written_reads_back_and_trains_alike_on_any_mesh) {
    const net *n = placed_net();
    stc_trainer *whole = net_trainer(n, vectors_of(1), mesh_number(0));
    write_everything(whole, n);
    for (int mesh = 2; mesh < MESHES; mesh += 2) {
        stc_trainer *trainer = net_trainer(n, vectors_of(1), mesh_number(mesh));
        expect_weights(trainer, n);
        write_everything(trainer, n);
        expect_same_state(trainer, whole);
        stc_trainer_destroy(trainer);
    }
    stc_trainer_destroy(whole);
}

Test(slices, gradients_read_as_those_of_the_plain_model) {
    stc_trainer_options options = mesh_number(3);
    options.sharding.exact = false;
    net *n = placed_net();
    n->parameter_count = FUSED;
    stc_trainer *trainer = net_trainer(n, vectors_of(1), options);
    EXPECT_OK(stc_trainer_backward(trainer, vectors_of(1), NULL));
    outcome *plain = net_run_plain(n, n->weights, vectors_of(1));
    for (int index = 0; index < FUSED; index++) {
        stc_tensor gradient = trainer_gradient(trainer, index);
        expect_close(&gradient, &plain->gradients[index], 1e-5, "a gradient");
    }
    stc_trainer_destroy(trainer);
}

Test(slices, a_shard_is_read_as_one_range_only_where_it_is_one) {
    const net *n = placed_net();
    stc_trainer *trainer = net_trainer(n, vectors_of(1), mesh_number(1));
    float values[MOST_ELEMENTS];
    stc_parameter rows = {UP + 1}, columns = {DOWN + 1}, padded = {PADDED + 1};
    stc_shard shard = stc_trainer_shard(trainer, STC_WEIGHTS, rows, 1);
    cr_assert(shard.first == INNER * WIDTH / 4 && shard.count == shard.first);
    EXPECT_OK(stc_trainer_read_shard(trainer, STC_WEIGHTS, rows, 1, values));
    cr_assert_arr_eq(values, (float *)n->weights[UP].data + shard.first, 4 * (size_t)shard.count);

    shard = stc_trainer_shard(trainer, STC_WEIGHTS, padded, 2); // 5 of its 16 rows are real
    cr_assert(shard.first == 32L * 104 && shard.count == 5L * 104);
    cr_assert_eq(stc_trainer_shard(trainer, STC_WEIGHTS, padded, 3).count, 0);

    shard = stc_trainer_shard(trainer, STC_FIRST_MOMENT, columns, 1);
    cr_assert(shard.first == INNER / 4 && shard.count == (WIDTH - 1) * INNER + INNER / 4);
    shard = stc_trainer_next_range(trainer, STC_FIRST_MOMENT, columns, 1, INNER / 2);
    cr_assert(shard.first == INNER + INNER / 4 && shard.count == INNER / 4);
    must_refuse(stc_trainer_read_shard(trainer, STC_WEIGHTS, columns, 1, values),
                "rank 1 holds several ranges of 'p1'; use stc_trainer_next_range");
    for (int rank = -1; rank <= 4; rank += 5)
        cr_assert_eq(stc_trainer_next_range(trainer, STC_WEIGHTS, columns, rank, 0).count, 0);
    cr_assert_eq(stc_trainer_next_range(trainer, STC_WEIGHTS, columns, 1, INT64_MAX).count, 0);
    stc_trainer_destroy(trainer);
}
