// Trainers of which one rank is slow or stuck, as the other ranks of their world see it.
#include "collectives/ranks/cases.h"

#include "collectives/group.h"
#include "support/toy.h"

#include <string.h>
#include <unistd.h>

static stc_status take_a_step(stc_group *world, stc_trainer_options options) {
    options.world = world;
    options.ranks = world->size;
    options.threads = 1;
    options.optimizer = stc_sgd(0);
    options.scheduler = stc_scheduler_find("1f1b");
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    stc_status status = toy_model(world->size, &model);
    if (!status)
        status = stc_trainer_create(model, toy_batch(TOY_ROWS), &options, &trainer);
    if (!status)
        status = stc_trainer_step(trainer, toy_batch(TOY_ROWS), NULL);
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return status;
}

static void hang_on_rank_2(void *world, const stc_hook_event *event) {
    if (event->rank == 2 && event->backward && event->first_row == 1)
        while (!stc_group_has_failed(world))
            usleep(10000);
}

stc_status find_a_stuck_trainer(stc_group *world) {
    static const char *const words[] = {
        "rank 1: stage 1, micro-batch 1: waited 2 s for rank 2 to send in a transfer of gradients",
        "Rank 2 has been silent for ",
        "(stage 2, micro-batch 1, backward of layer 'dense2')",
        "Rank 0 is waiting for rank 1 to ",
        " (stage 0, micro-batch ",
    };
    stc_status status =
        take_a_step(world, (stc_trainer_options){.hook = {hang_on_rank_2, .context = world}});
    const char *cause = stc_status_message(world->transport->failure(world->transport));
    CHECK(stc_status_code(status) == STC_TIMED_OUT, "the error is '%s'",
          stc_status_message(status));
    stc_status_free(status);

    // On a busy machine rank 0 may be the first to run out.
    bool by_rank_0 = strstr(cause, "rank 0: ") == cause;
    for (int i = by_rank_0; i < (by_rank_0 ? 3 : STC_COUNT(words)); i++)
        CHECK(strstr(cause, words[i]), "'%s' is not in '%s'", words[i], cause);
    return STC_OK;
}

static stc_status read_slowly_on_rank_1(void *world, const stc_parameter_info *parameter,
                                        int64_t first, int64_t count, void *out_data) {
    (void)parameter, (void)first;
    usleep(stc_group_rank(world) == 1 ? 1100000 : 0);
    memset(out_data, 0, (size_t)count * sizeof(float));
    return STC_OK;
}

// Rank 1 has two parameters, which together take longer than the timeout.
stc_status outwait_a_trainer_that_loads(stc_group *world) {
    return take_a_step(world,
                       (stc_trainer_options){.weights = {read_slowly_on_rank_1, .context = world}});
}
