// A rank that fails, stalls or dies while the others are in a layer's collective ends them all.
#include "collectives/local/job.h"
#include "support/expect.h"
#include "train/layer_collectives/mishap.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

SCRATCH_SUITE(collective_failure);

static const stc_mesh_axis axes[] = {STC_AXIS_DP, STC_AXIS_TP};

static void expect_words(const char *error, const char *words) {
    cr_expect(strstr(error, words), "'%s' is not in '%s'", words, error);
}

static void expect_collective(const char *error, stc_mesh_axis axis) {
    char label[64];
    snprintf(label, sizeof label, "an all-reduce of f32[1] along %s", stc_mesh_axis_name(axis));
    expect_words(error, label);
    expect_words(error, MISHAP_PLACE);
}

typedef struct outcome_of_ranks {
    mishap mishap;
    double others_timeout;
    char errors[MISHAP_RANKS][2048]; // empty after a success
} outcome_of_ranks;

static atomic_int ended;

static stc_status step_as_rank(stc_group *world, void *context) {
    outcome_of_ranks *o = context;
    int rank = stc_group_rank(world);
    mishap m = o->mishap;
    m.timeout = world && rank != 1 ? o->others_timeout : m.timeout;
    stc_status status = step_with_mishap(world, m);
    snprintf(o->errors[rank], sizeof o->errors[rank], "%s",
             status ? stc_status_message(status) : "");
    stc_status_free(status);
    ended++;
    return STC_OK;
}

static const outcome_of_ranks *on_threads(mishap m) {
    outcome_of_ranks *o = lasting(sizeof *o);
    o->mishap = m;
    EXPECT_OK(step_as_rank(NULL, o));
    return o;
}

static const outcome_of_ranks *in_a_world(mishap m, double others_timeout, double world_timeout) {
    outcome_of_ranks *o = lasting(sizeof *o);
    o->mishap = m;
    o->others_timeout = others_timeout;
    int ended_before = ended;
    stc_status_free(stc_run_ranks(MISHAP_RANKS, world_timeout, step_as_rank, o));
    cr_assert_eq(ended - ended_before, MISHAP_RANKS);
    return o;
}

static stc_status blow(void) {
    return stc_fail(STC_IO_FAILED, "the fuse blew");
}

Test(collective_failure,
     a_rank_that_fails_is_named_with_its_place_and_the_collective_that_it_missed) {
    const char *cause = "rank 1: " MISHAP_PLACE ": strike(f32[1], i32[]): the fuse blew";
    for (int i = 0; i < STC_COUNT(axes); i++) {
        mishap m = {.axis = axes[i], .happen = blow};
        const char *error = on_threads(m)->errors[0];
        expect_words(error, cause);
        expect_collective(error, m.axis);
        const outcome_of_ranks *o = in_a_world(m, 0, 0);
        for (int rank = 0; rank < MISHAP_RANKS; rank++)
            expect_words(o->errors[rank], cause);
        expect_collective(o->errors[0], m.axis);
        expect_collective(o->errors[2], m.axis);
    }
}

static stc_status stall_until_a_trainer_ends(void) {
    while (!ended)
        usleep(1000);
    return STC_OK;
}

Test(collective_failure, of_threads_only_the_one_that_stalls_is_abandoned) {
    const char *error = on_threads((mishap){STC_AXIS_TP, stall_until_a_trainer_ends, 1})->errors[0];
    expect_words(error, "Rank 1 has been silent for 1.0 s (" MISHAP_PLACE ")");
    expect_words(error, "Rank 0 is waiting for rank 1 to ");
    expect_collective(error, STC_AXIS_TP);
    expect_words(error, ". Rank 1 was abandoned");
    usleep(200000); // it comes back, and frees the trainer
}

Test(collective_failure, in_a_world_those_that_wait_name_the_one_that_stalls) {
    const outcome_of_ranks *o =
        in_a_world((mishap){STC_AXIS_DP, stall_until_a_trainer_ends, 0}, 0, 1);
    for (int rank = 0; rank < MISHAP_RANKS; rank++) {
        expect_words(o->errors[rank], "Rank 1 has been silent for ");
        expect_words(o->errors[rank], " s (" MISHAP_PLACE ")");
        expect_collective(o->errors[rank], STC_AXIS_DP);
    }
}

static stc_status dawdle(void) {
    usleep(1500000);
    return STC_OK;
}

Test(collective_failure, a_rank_that_waits_in_a_collective_is_not_stuck_by_its_own_timeout) {
    const outcome_of_ranks *o = in_a_world((mishap){STC_AXIS_TP, dawdle, 0}, 1, 0);
    for (int rank = 0; rank < MISHAP_RANKS; rank++)
        cr_expect_str_empty(o->errors[rank]);
}

Test(collective_failure, a_process_that_dies_ends_the_others_which_tell_where_it_was_due) {
    for (int i = 0; i < STC_COUNT(axes); i++) {
        job_outcome job = LAUNCH(MISHAP_RANKS, DYING_RANK, (char *)stc_mesh_axis_name(axes[i]));
        cr_expect_str_eq(job.error, "rank 1 was killed by signal 9 (Killed)");
        int lines = 0;
        for (char *rest = (char *)job.printed, *line; (line = strsep(&rest, "\n")) && *line;
             lines++) {
            expect_words(line, "rank 1 ");
            expect_collective(line, axes[i]);
        }
        cr_expect_eq(lines, 2, "%s", job.printed);
    }
}
