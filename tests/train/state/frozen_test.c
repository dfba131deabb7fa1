// Frozen weights in saved steps: written once and shared, or omitted and checked. The linker sends
// link() through here.
#include "support/grid.h"
#include "train/state/saving.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

SCRATCH_SUITE(saved_frozen);

enum { FORMATS = STC_STORAGE_INT8 + 1, LAYERS = 3, ELEMENTS = HIDDEN * WIDTH };

static int links_left = INT32_MAX;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
int __real_link(const char *from, const char *to);
int __wrap_link(const char *from, const char *to);

int __wrap_link(const char *from, const char *to) {
    if (links_left-- > 0)
        return __real_link(from, to);
    errno = EPERM;
    return -1;
}
// NOLINTEND(bugprone-reserved-identifier)

// The first weight of each layer is frozen: p0, p2 and p4.
static net *half_frozen_net(stc_storage_format format) {
    net *n = deep_net(LAYERS);
    for (int index = 0; index < 2 * LAYERS; index += 2)
        n->options[index] = (stc_parameter_options){.frozen = true, .storage = format};
    return n;
}

static stc_trainer_options layout_number(int number) {
    static const int meshes[][2] = {{2, 1}, {1, 4}, {2, 2}, {1, 1}, {3, 3}};
    const int *mesh = meshes[number % STC_COUNT(meshes)];
    stc_trainer_options options = {.ranks = mesh[0],
                                   .replicas = mesh[1],
                                   .sharding = sharding_number(number % STRATEGIES, mesh[1]),
                                   .optimizer = stc_adamw(0.01)};
    options.sharding.exact = true;
    options.sharding.broadcast = number % 3 == 1;
    return options;
}

static stc_status try_resuming(const net *n, stc_trainer_options options, stc_trainer **out) {
    stc_saved *saved = NULL;
    STC_TRY(stc_saved_find("steps", &(stc_find_options){.world = options.world}, &saved));
    options.resume = saved;
    stc_status status = net_try_trainer(n, vectors_of(1), options, out);
    stc_saved_close(saved);
    return status;
}

static void step_and_save(stc_trainer *trainer, stc_save_options options) {
    int64_t step = stc_trainer_next_step(trainer);
    EXPECT_OK(train_on_vectors(trainer, step, step));
    EXPECT_OK(stc_trainer_save(trainer, "steps", &options));
    EXPECT_OK(stc_trainer_finish_save(trainer));
}

// The net that resumes has other weights, so all must come from the step.
static void expect_step_is_whole(stc_trainer *saver, stc_storage_format format) {
    net *other = half_frozen_net(format);
    for (int index = 0; index < other->parameter_count; index++)
        memset(other->weights[index].data, 0, ELEMENTS * sizeof(float));
    stc_trainer *again = NULL;
    EXPECT_OK(try_resuming(other, layout_number(3), &again));
    expect_same_state(again, saver);
    stc_trainer_destroy(again);
}

static struct stat frozen_file_of(int step) {
    stc_path path;
    struct stat facts;
    EXPECT_OK(stc_path_format(&path, "steps/step-%d/frozen-00000.safetensors", step));
    cr_assert_eq(stat(path.text, &facts), 0, "there is no %s", path.text);
    return facts;
}

// ---- Shared ----

Test(saved_frozen, they_are_written_once_and_outlast_the_step_that_wrote_them) {
    stc_trainer *trainer = net_trainer(half_frozen_net(0), vectors_of(1), layout_number(0));
    cr_assert_eq(stc_trainer_shared_bytes(trainer), 4L * LAYERS * ELEMENTS);
    cr_assert_eq(stc_trainer_saved_bytes(trainer), (4L + 12) * LAYERS * ELEMENTS);
    step_and_save(trainer, (stc_save_options){0});
    cr_assert_str_eq(names_in("steps/step-1"),
                     "frozen-00000.safetensors frozen-00001.safetensors manifest.json "
                     "rank-00000.safetensors rank-00001.safetensors");
    ino_t first = frozen_file_of(1).st_ino;
    for (int step = 2; step <= 4; step++)
        step_and_save(trainer, (stc_save_options){.keep = 2, .in_background = step % 2});
    EXPECT_OK(stc_trainer_save(trainer, "steps", NULL)); // in place of the step that it links to
    cr_assert_str_eq(names_in("steps"), "step-3 step-4");
    cr_assert(frozen_file_of(4).st_ino == first && frozen_file_of(4).st_nlink == 2);
    expect_step_is_whole(trainer, 0);
    stc_trainer_destroy(trainer);
}

Test(saved_frozen, each_format_resumes_at_any_layout_to_the_bit_whether_shared_or_omitted) {
    for (int variant = 0; variant < 30; variant = grid_next(variant)) {
        const net *n = half_frozen_net((stc_storage_format)(variant / 2 % FORMATS));
        stc_trainer_options before = layout_number(variant / 3), after = layout_number(variant + 1);
        before.omit_frozen = after.omit_frozen = variant % 2;
        stc_trainer *alone = net_trainer(n, vectors_of(1), before), *again = NULL;
        step_and_save(alone, (stc_save_options){.in_background = variant % 3});
        EXPECT_OK(try_resuming(n, after, &again));
        step_and_save(again, (stc_save_options){0});
        cr_assert(after.omit_frozen ? !strstr(names_in("steps/step-2"), "frozen")
                                    : frozen_file_of(2).st_nlink == 2);
        stc_trainer_destroy(again);

        EXPECT_OK(try_resuming(n, before, &again));
        EXPECT_OK(train_on_vectors(alone, 2, 3));
        EXPECT_OK(train_on_vectors(again, 3, 3));
        expect_same_state(again, alone);
        stc_trainer_destroy(again);
        stc_trainer_destroy(alone);
        EXPECT_OK(stc_saved_remove("steps"));
    }
}

Test(saved_frozen, without_hard_links_each_step_has_them_all_the_same) {
    for (int allowed = 0; allowed < 2; allowed++) { // of the two that a step needs
        stc_trainer *trainer = net_trainer(half_frozen_net(0), vectors_of(1), layout_number(0));
        step_and_save(trainer, (stc_save_options){0});
        links_left = allowed;
        step_and_save(trainer, (stc_save_options){.in_background = allowed});
        cr_assert_eq(frozen_file_of(2).st_nlink, 1);
        expect_step_is_whole(trainer, 0);
        stc_trainer_destroy(trainer);
        EXPECT_OK(stc_saved_remove("steps"));
    }
}

static void overwrite_a_byte(const char *path) {
    int file = open(path, O_WRONLY | O_CLOEXEC);
    cr_assert(pwrite(file, "x", 1, 2000) == 1 && close(file) == 0);
}

Test(saved_frozen, harm_to_the_shared_file_does_not_pass_to_the_next_step) {
    static const char shared[] = "steps/step-1/frozen-00001.safetensors";
    for (int harm = 0; harm < 4; harm++) {
        stc_trainer *trainer = net_trainer(half_frozen_net(0), vectors_of(1), layout_number(0));
        step_and_save(trainer, (stc_save_options){0});
        if (harm == 0)
            overwrite_a_byte(shared);
        else if (harm < 3)
            cr_assert_eq(harm == 1 ? truncate(shared, 100) : unlink(shared), 0);
        else { // another run's step takes its name
            net *other = half_frozen_net(0);
            ((float *)other->weights[0].data)[0] += 1;
            stc_trainer *stranger = net_trainer(other, vectors_of(1), layout_number(0));
            step_and_save(stranger, (stc_save_options){0});
            stc_trainer_destroy(stranger);
        }
        step_and_save(trainer, (stc_save_options){.keep = 1});
        expect_step_is_whole(trainer, 0);
        stc_trainer_destroy(trainer);
        EXPECT_OK(stc_saved_remove("steps"));
    }
}

// Its step 1 has a frozen file that only a checksum shows to be damaged.
static stc_trainer *trainer_with_a_damaged_step(void) {
    stc_trainer *trainer = net_trainer(half_frozen_net(0), vectors_of(1), layout_number(0));
    step_and_save(trainer, (stc_save_options){0});
    overwrite_a_byte("steps/step-1/frozen-00001.safetensors");
    EXPECT_OK(train_on_vectors(trainer, 2, 2));
    return trainer;
}

static const stc_save_options alone_in_background = {.in_background = true, .keep = 1};

Test(saved_frozen, a_background_save_replaces_a_damaged_file_before_it_removes_any_step) {
    enum { FINISHED, DESTROYED, LEFT_TO_THE_STEPS, ENDINGS };
    stc_trainer *plain = net_trainer(half_frozen_net(0), vectors_of(1), layout_number(0));
    EXPECT_OK(train_on_vectors(plain, 1, 2));
    for (int ending = 0; ending < ENDINGS; ending++) {
        stc_trainer *trainer = trainer_with_a_damaged_step();
        EXPECT_OK(stc_trainer_save(trainer, "steps", &alone_in_background));
        for (int step = 3; ending == LEFT_TO_THE_STEPS ? access("steps/step-2", F_OK) : step == 3;
             step++)
            EXPECT_OK(train_on_vectors(trainer, step, step));
        if (ending != DESTROYED)
            EXPECT_OK(stc_trainer_finish_save(trainer));
        stc_trainer_destroy(trainer);
        cr_assert_str_eq(names_in("steps"), "step-2");
        expect_step_is_whole(plain, 0);
        EXPECT_OK(stc_saved_remove("steps"));
    }
    stc_trainer_destroy(plain);
}

Test(saved_frozen, the_new_file_is_shared_from_then_on_and_repairs_the_older_steps) {
    stc_trainer *trainer = trainer_with_a_damaged_step();
    for (int save = 0; save < 2; save++)
        step_and_save(trainer, (stc_save_options){.in_background = true});
    stc_trainer_destroy(trainer);
    cr_assert_eq(frozen_file_of(4).st_nlink, 2);
    stc_saved *saved = NULL;
    EXPECT_ERROR(stc_saved_open("steps/step-1", NULL, &saved), STC_DAMAGED, "frozen-00001");
    EXPECT_OK(stc_file_copy("steps/step-4/frozen-00001.safetensors",
                            "steps/step-1/frozen-00001.safetensors"));
    EXPECT_OK(stc_saved_open("steps/step-1", NULL, &saved));
    stc_saved_close(saved);
}

Test(saved_frozen, a_save_that_cannot_replace_a_damaged_file_fails_and_removes_nothing) {
    stc_trainer *trainer = trainer_with_a_damaged_step();
    EXPECT_OK(stc_trainer_save(trainer, "steps", &alone_in_background));
    EXPECT_OK(stc_trainer_write(trainer, STC_WEIGHTS, (stc_parameter){3}, 5, 1, &(float){2}));
    EXPECT_ERROR(stc_trainer_finish_save(trainer), STC_DAMAGED, "have been changed since");
    cr_assert_str_eq(names_in("steps"), "step-1");
    step_and_save(trainer, alone_in_background);
    expect_step_is_whole(trainer, 0);
    stc_trainer_destroy(trainer);
}

Test(saved_frozen, one_that_the_program_has_written_to_is_saved_as_it_is_now) {
    for (int omits = 0; omits < 2; omits++) {
        stc_trainer_options options = layout_number(0);
        options.omit_frozen = omits;
        stc_trainer *trainer = net_trainer(half_frozen_net(0), vectors_of(1), options);
        step_and_save(trainer, (stc_save_options){.in_background = true});
        EXPECT_OK(stc_trainer_write(trainer, STC_WEIGHTS, (stc_parameter){3}, 5, 1, &(float){2}));
        for (int step = 2; step <= 3; step++)
            step_and_save(trainer, (stc_save_options){0});
        cr_assert_eq(frozen_file_of(3).st_nlink, 2);
        expect_step_is_whole(trainer, 0);
        stc_trainer_destroy(trainer);
        EXPECT_OK(stc_saved_remove("steps"));
    }
}

Test(saved_frozen, a_resumed_run_that_freezes_others_writes_those) {
    stc_trainer *trainer = net_trainer(half_frozen_net(0), vectors_of(1), layout_number(0));
    step_and_save(trainer, (stc_save_options){0});
    stc_trainer_destroy(trainer);
    net *n = half_frozen_net(0);
    n->options[0].frozen = false;
    n->options[1].frozen = true;
    EXPECT_OK(try_resuming(n, layout_number(0), &trainer));
    step_and_save(trainer, (stc_save_options){0});
    stc_trainer *again = NULL;
    EXPECT_OK(try_resuming(n, layout_number(3), &again));
    expect_same_state(again, trainer);
    stc_trainer_destroy(again);
    stc_trainer_destroy(trainer);
}

// ---- Omitted ----

static stc_status read_net(void *context, const stc_parameter_info *info, int64_t first,
                           int64_t count, void *out_data) {
    const float *weights = ((const net *)context)->weights[info->name[1] - '0'].data;
    memcpy(out_data, weights + first, (size_t)count * sizeof(float));
    return STC_OK;
}

Test(saved_frozen, a_base_that_is_missing_or_has_changed_is_refused_by_name) {
    net *n = half_frozen_net(0);
    stc_trainer_options options = layout_number(2);
    options.omit_frozen = true;
    stc_trainer *trainer = net_trainer(n, vectors_of(1), options);
    cr_assert_eq(stc_trainer_saved_bytes(trainer), 12L * LAYERS * ELEMENTS);
    step_and_save(trainer, (stc_save_options){0});
    stc_trainer_destroy(trainer);

    stc_saved *saved = NULL;
    stc_model *model = NULL;
    stc_weight_source own, base = {.read = read_net, .context = n};
    EXPECT_OK(stc_saved_open("steps/step-1", NULL, &saved));
    EXPECT_OK(net_model(n, &model));
    cr_assert(stc_saved_omits(saved, "p2") && !stc_saved_omits(saved, "p3"));
    EXPECT_OK(stc_saved_check_omitted(saved, model, base));
    EXPECT_OK(stc_saved_bind(saved, model, &own));
    EXPECT_ERROR(stc_safetensors_write("whole.safetensors", model, own, NULL), STC_INVALID,
                 "steps/step-1 holds only a checksum of the frozen 'p0'");
    options.resume = saved;
    EXPECT_ERROR(stc_trainer_create(model, vectors_of(1), &options, &trainer), STC_INVALID,
                 "another 'p0' than its initializer gives");

    float *weights = n->weights[2].data, moved = weights[ELEMENTS - 1]; // the same values
    weights[ELEMENTS - 1] = weights[0];
    weights[0] = moved;
    static const char changed[] = "step-1 was trained on another 'p2' than the weight source gives";
    EXPECT_ERROR(stc_saved_check_omitted(saved, model, base), STC_INVALID, changed);
    for (int number = 0; number < 4; number++)
        EXPECT_ERROR(try_resuming(n, layout_number(number), &trainer), STC_INVALID, changed);
    stc_model_destroy(model);
    stc_saved_close(saved);
}

Test(saved_frozen, omitted_fresh_weights_are_drawn_again_from_the_seed) {
    net *n = half_frozen_net(0);
    for (int index = 0; index < n->parameter_count; index++)
        n->options[index].deviation = 0.05;
    stc_model *model = NULL;
    stc_trainer *alone = NULL, *again = NULL;
    stc_saved *saved = NULL;
    stc_trainer_options options = layout_number(0);
    options.omit_frozen = true;
    EXPECT_OK(net_model(n, &model));
    EXPECT_OK(stc_trainer_create(model, vectors_of(1), &options, &alone));
    step_and_save(alone, (stc_save_options){0});
    EXPECT_OK(stc_saved_open("steps/step-1", NULL, &saved));
    options = layout_number(1);
    options.resume = saved;
    EXPECT_OK(stc_trainer_create(model, vectors_of(1), &options, &again));
    expect_same_state(again, alone);

    step_and_save(again, (stc_save_options){0}); // this trainer omits nothing
    expect_step_is_whole(again, 0);
    stc_trainer_destroy(again);
    options.seed++;
    EXPECT_ERROR(stc_trainer_create(model, vectors_of(1), &options, &again), STC_INVALID, "'p0'");
    stc_trainer_destroy(alone);
    stc_saved_close(saved);
    stc_model_destroy(model);
}

// ---- In a world ----

typedef struct trial {
    const net *nets[2]; // of the last rank, and of the others
    stc_batch batch;
    bool omits;
    const char *damaged; // a file, before the first save; or NULL
} trial;

static stc_status save_twice(stc_group *world, void *context) {
    const trial *t = context;
    stc_trainer_options options = {.ranks = 2,
                                   .replicas = 2,
                                   .sharding.strategy = STC_SHARD_NONE,
                                   .optimizer = stc_adamw(0.01),
                                   .world = world,
                                   .omit_frozen = t->omits};
    stc_saved *saved = NULL;
    stc_trainer *trainer = NULL;
    STC_TRY(stc_saved_find("steps", &(stc_find_options){.world = world}, &saved));
    options.resume = saved;
    stc_status status =
        net_try_trainer(t->nets[stc_group_rank(world) < 3], t->batch, options, &trainer);
    stc_saved_close(saved);
    if (!status && t->damaged && stc_group_rank(world) == 0)
        overwrite_a_byte(t->damaged);
    for (int again = 0; !status && again < 2; again++) {
        status = stc_trainer_step(trainer, t->batch, NULL);
        if (!status)
            status = stc_trainer_save(trainer, "steps", &(stc_save_options){.in_background = true});
    }
    if (!status)
        status = stc_trainer_finish_save(trainer);
    stc_trainer_destroy(trainer);
    return status;
}

Test(saved_frozen, a_world_shares_them_too_and_checks_the_base_that_each_rank_reads) {
    const net *n = half_frozen_net(0);
    trial t = {{n, n}, vectors_of(1), false, NULL};
    for (int start = 0; start < 2; start++)
        EXPECT_OK(stc_run_ranks(4, 60, save_twice, &t));
    cr_assert_eq(frozen_file_of(4).st_nlink, 4);
    t.damaged = "steps/step-4/frozen-00001.safetensors";
    EXPECT_OK(stc_run_ranks(4, 60, save_twice, &t));
    t.damaged = NULL;
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_open("steps/step-5", NULL, &saved));
    stc_saved_close(saved);
    cr_assert_eq(frozen_file_of(6).st_nlink, 2);
    EXPECT_OK(stc_saved_remove("steps"));

    t.omits = true;
    for (int start = 0; start < 2; start++)
        EXPECT_OK(stc_run_ranks(4, 60, save_twice, &t));
    net *changed = half_frozen_net(0);
    ((float *)changed->weights[4].data)[7] += 1;
    t.nets[0] = changed;
    EXPECT_ERROR(stc_run_ranks(4, 60, save_twice, &t), STC_INVALID, "another 'p4'");
}
