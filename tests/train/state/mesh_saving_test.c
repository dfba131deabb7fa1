// Steps that are saved on one mesh and resumed on another.
#include "train/state/placed_net.h"

#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

SCRATCH_SUITE(saved_mesh);

static void step_and_save(stc_trainer *trainer, bool in_background) {
    int64_t step = stc_trainer_next_step(trainer);
    EXPECT_OK(train_on_vectors(trainer, step, step));
    EXPECT_OK(stc_trainer_save(trainer, "steps",
                               &(stc_save_options){.keep = 1, .in_background = in_background}));
    EXPECT_OK(stc_trainer_finish_save(trainer));
}

// Takes a step on each mesh in turn, each from what the one before has saved, beside a run that
// stays on one rank. `blank` is the net that resumes.
static void expect_relay_keeps_the_bits(const net *n, const net *blank, int stride, int steps,
                                        bool omit_frozen) {
    stc_trainer *alone = net_trainer(n, vectors_of(1), mesh_number(0));
    for (int step = 1; step <= steps; step++) {
        stc_trainer_options options = mesh_number(step * stride);
        options.omit_frozen = omit_frozen;
        options.sharding.broadcast = step % 3 == 0;
        stc_trainer *trainer = NULL;
        EXPECT_OK(resume_net(step == 1 ? n : blank, options, &trainer));
        step_and_save(trainer, step % 2);
        EXPECT_OK(train_on_vectors(alone, step, step));
        expect_same_state(trainer, alone);
        stc_trainer_destroy(trainer);
    }
    stc_trainer_destroy(alone);
    EXPECT_OK(stc_saved_remove("steps"));
}

static net *blanked(net *n) {
    for (int index = 0; index < n->parameter_count; index++)
        memset(n->weights[index].data, 0, (size_t)stc_type_bytes(n->weights[index].type));
    return n;
}

Test(saved_mesh, a_run_that_changes_its_mesh_at_every_step_ends_on_the_same_bits) {
    for (int stride = 1; stride <= 3; stride += 2)
        expect_relay_keeps_the_bits(placed_net(), blanked(placed_net()), stride, MESHES + 1, false);
}

typedef struct relay {
    const net *net;
    stc_batch batches[3];
    stc_trainer_options options;
    bool went_on; // before its save had ended
} relay;

static stc_status go_on_in_world(stc_group *world, void *context) {
    const relay *r = context;
    stc_saved *saved = NULL;
    stc_trainer *trainer = NULL;
    STC_TRY(stc_saved_find("steps", &(stc_find_options){.world = world}, &saved));
    stc_trainer_options options = r->options;
    options.world = world;
    options.resume = saved;
    stc_status status = net_try_trainer(r->net, r->batches[0], options, &trainer);
    if (!status)
        status = stc_trainer_step(trainer, r->batches[stc_trainer_next_step(trainer) - 1], NULL);
    if (!status)
        status = stc_trainer_save(trainer, "steps", &(stc_save_options){.in_background = !saved});
    if (!status)
        status = stc_trainer_finish_save(trainer);
    stc_trainer_destroy(trainer);
    stc_saved_close(saved);
    return status;
}

Test(saved_mesh, so_does_one_whose_ranks_are_a_world) {
    static const int meshes[] = {3, 1, 2};
    relay r = {placed_net(), .batches = {vectors_of(1), vectors_of(2), vectors_of(3)}};
    for (int i = 0; i < STC_COUNT(meshes); i++) {
        r.options = mesh_number(meshes[i]);
        EXPECT_OK(stc_run_ranks(rank_count(&r.options), 60, go_on_in_world, &r));
    }
    stc_trainer *alone = net_trainer(r.net, vectors_of(1), mesh_number(0)), *again = NULL;
    EXPECT_OK(train_on_vectors(alone, 1, 3));
    EXPECT_OK(resume_net(blanked(placed_net()), mesh_number(0), &again));
    expect_same_state(again, alone);
    stc_trainer_destroy(again);
    stc_trainer_destroy(alone);
}

static stc_status begin_a_save(stc_group *world, void *context) {
    relay *r = context;
    stc_trainer_options options = r->options;
    options.world = world;
    stc_trainer *trainer = NULL;
    STC_TRY(net_try_trainer(r->net, r->batches[0], options, &trainer));
    stc_status status =
        stc_trainer_save(trainer, "steps", &(stc_save_options){.in_background = true});
    if (stc_group_rank(world) == 0)
        r->went_on = stc_trainer_is_saving(trainer);
    if (!status)
        status = stc_trainer_finish_save(trainer);
    stc_trainer_destroy(trainer);
    return status;
}

// Each of the four ranks saves a quarter, and needs room for that twice.
Test(saved_mesh, a_save_goes_to_the_background_if_each_rank_has_room_for_its_own_slices) {
    net *n = placed_net(); // and a weight that dwarfs the programs, which count too
    n->options[net_add_parameter(n, 512, 1024)].placement = n->options[DOWN].placement;
    relay r = {n, .batches = {vectors_of(1)}, .options = mesh_number(1)};
    stc_trainer *trainer = net_trainer(r.net, r.batches[0], r.options);
    int64_t planned = stc_trainer_memory(trainer, 0).planned_bytes;
    int64_t quarter = stc_trainer_saved_bytes(trainer) / 4;
    stc_trainer_destroy(trainer);
    for (int room = 1; room <= 3; room += 2) {
        r.options.memory_limit = planned + room * quarter;
        EXPECT_OK(stc_run_ranks(4, 60, begin_a_save, &r));
        cr_assert_eq(r.went_on, room == 3);
    }
}

Test(saved_mesh, each_replica_gets_its_own_ignored_parameter_back_on_all_its_ranks) {
    net *n = placed_net();
    n->options[GAIN].ignored = true;
    stc_trainer *before = net_trainer(n, vectors_of(1), mesh_number(6)), *after = NULL;
    step_and_save(before, false);
    EXPECT_OK(resume_net(n, mesh_number(5), &after));
    for (stc_state state = STC_WEIGHTS; state <= STC_FIRST_MOMENT; state += STC_FIRST_MOMENT) {
        float saved[2][WIDTH], resumed[WIDTH];
        stc_parameter gain = {GAIN + 1};
        for (int rank = 0; rank < 8; rank++) { // both meshes have four ranks for each replica
            EXPECT_OK(stc_trainer_read_shard(before, state, gain, rank, saved[rank / 4]));
            EXPECT_OK(stc_trainer_read_shard(after, state, gain, rank, resumed));
            cr_assert_arr_eq(resumed, saved[rank / 4], sizeof resumed, "rank %d", rank);
        }
        cr_assert_arr_neq(saved[0], saved[1], sizeof resumed);
    }
    stc_trainer_destroy(after);
    stc_trainer_destroy(before);
}

// ---- A step within another source ----

static stc_status pass_through(void *context, const stc_parameter_info *parameter, int64_t first,
                               int64_t count, void *out_data) {
    const stc_weight_source *inner = context;
    return inner->read(inner->context, parameter, first, count, out_data);
}

static int count_events(int watch, uint32_t mask) {
    int count = 0;
    char events[4096];
    for (ssize_t bytes; (bytes = read(watch, events, sizeof events)) > 0;) {
        struct inotify_event event;
        for (ssize_t at = 0; at < bytes; at += (ssize_t)(sizeof event + event.len)) {
            memcpy(&event, events + at, sizeof event);
            count += (event.mask & mask) != 0;
        }
    }
    return count;
}

// Each of the two ranks has 21 runs of FUSED, and each of those lies in two of the four files.
Test(saved_mesh, a_step_that_another_source_wraps_is_not_opened_again_for_each_run) {
    stc_trainer *before = net_trainer(placed_net(), vectors_of(1), mesh_number(1)), *after = NULL;
    EXPECT_OK(stc_trainer_save(before, "steps", NULL));
    stc_saved *saved = NULL;
    stc_weight_source step;
    EXPECT_OK(stc_saved_open("steps/step-0", NULL, &saved));
    EXPECT_OK(stc_saved_bind(saved, stc_trainer_model(before), &step));
    int watch = inotify_init1(IN_NONBLOCK); // closes too, or it would merge a file's opens
    cr_assert_geq(inotify_add_watch(watch, "steps/step-0", IN_OPEN | IN_CLOSE), 0);

    stc_model *model = NULL;
    EXPECT_OK(net_model(placed_net(), &model));
    stc_trainer_options options = mesh_number(1);
    options.tensor_parallel = 2;
    options.weights = (stc_weight_source){pass_through, .context = &step};
    const char *descriptors = names_in("/proc/self/fd");
    EXPECT_OK(stc_trainer_create(model, vectors_of(1), &options, &after));
    int opened = count_events(watch, IN_OPEN);
    cr_expect(opened > 0 && opened <= 4 * PLACED_PARAMETERS, "%d", opened);
    cr_expect_str_eq(names_in("/proc/self/fd"), descriptors);
    expect_same_state(after, before);
    close(watch);
    stc_model_destroy(model);
    stc_trainer_destroy(after);
    stc_trainer_destroy(before);
    stc_saved_close(saved);
}

// ---- Frozen weights ----

static net *frozen_net(stc_storage_format format) {
    static const int frozen[] = {DOWN, SECOND_UP, FUSED, PADDED};
    net *n = placed_net();
    for (int i = 0; i < STC_COUNT(frozen); i++) {
        n->options[frozen[i]].frozen = true;
        n->options[frozen[i]].storage = format;
    }
    return n;
}

Test(saved_mesh, frozen_weights_have_the_same_values_and_checksums_on_any_mesh) {
    for (stc_storage_format format = STC_STORAGE_DECLARED; format <= STC_STORAGE_INT8; format++) {
        bool omits = format % 2 == 0;
        net *blank = omits ? frozen_net(format) : blanked(frozen_net(format));
        expect_relay_keeps_the_bits(frozen_net(format), blank, 1 + (int)format, 4, omits);
    }
}

Test(saved_mesh, frozen_files_are_shared_from_one_mesh_to_the_next) {
    struct stat facts[2];
    for (int step = 1; step <= 2; step++) {
        stc_trainer *trainer = NULL;
        stc_path path;
        EXPECT_OK(resume_net(frozen_net(STC_STORAGE_NF4), mesh_number(2 - step), &trainer));
        step_and_save(trainer, false);
        stc_trainer_destroy(trainer);
        EXPECT_OK(stc_path_format(&path, "steps/step-%d/frozen-00003.safetensors", step));
        cr_assert_eq(stat(path.text, &facts[step - 1]), 0);
    }
    cr_assert_eq(facts[0].st_ino, facts[1].st_ino);
}

Test(saved_mesh, a_change_to_an_omitted_weight_is_found_whichever_rank_has_it) {
    stc_trainer_options options = mesh_number(0);
    options.omit_frozen = true;
    stc_trainer *trainer = net_trainer(frozen_net(0), vectors_of(1), options);
    step_and_save(trainer, false);
    stc_trainer_destroy(trainer);
    for (int rank = 0; rank < 4; rank++) {
        net *changed = frozen_net(0);
        ((float *)changed->weights[DOWN].data)[3 * INNER + rank * INNER / 4 + 1] += 1;
        must_refuse(resume_net(changed, mesh_number(1), &trainer), "another 'p1'");
    }
}

Test(saved_mesh, a_degree_that_would_cut_a_quantized_block_is_refused) {
    stc_trainer_options options = {.ranks = 1, .replicas = 1, .tensor_parallel = 8};
    stc_trainer *trainer = NULL;
    must_refuse(net_try_trainer(frozen_net(STC_STORAGE_NF4), vectors_of(1), options, &trainer),
                "'p1' is stored as nf4, in blocks of 64 that .tensor_parallel 8 would cut; use "
                ".tensor_parallel 1, 2, 3, 4, 6 or 12,");
}
