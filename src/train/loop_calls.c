#include "train/loop_calls.h"

#include "train/trainer.h"

static stc_status propose(stc_trainer *trainer, stc_proposal proposal,
                          stc_status (*call)(stc_trainer *, stc_batch, stc_result *),
                          stc_result *out_result, bool *out_vetoed) {
    stc_group *world = trainer->options.world;
    trainer->vetoed = false;
    stc_status status = proposal.vetoes ? stc_share_veto(world, &trainer->vetoed)
                        : proposal.error
                            ? stc_share_refusal(world, proposal.error, &trainer->vetoed)
                            : call(trainer, proposal.batch, out_result);
    *out_vetoed = trainer->vetoed;
    if (!*out_vetoed)
        return status;
    stc_status_free(status);
    return STC_OK;
}

// A step that is saved instead must keep its own rate.
stc_status stc_propose_step(stc_trainer *trainer, stc_proposal proposal,
                            const double *learning_rate, stc_result *out_result, bool *out_vetoed) {
    stc_optimizer before = trainer->state.parameters.optimizer;
    if (learning_rate && !proposal.vetoes && !proposal.error)
        proposal.error = stc_trainer_set_learning_rate(trainer, *learning_rate);
    stc_status status = propose(trainer, proposal, stc_trainer_step, out_result, out_vetoed);
    if (status || *out_vetoed)
        trainer->state.parameters.optimizer = before;
    return status;
}

stc_status stc_propose_evaluation(stc_trainer *trainer, stc_proposal proposal,
                                  stc_result *out_result, bool *out_vetoed) {
    return propose(trainer, proposal, stc_trainer_evaluate, out_result, out_vetoed);
}

void stc_record_on_rank_0(stc_trainer *trainer, bool on) {
    stc_trainer_record(trainer, on);
    trainer->tracer.only_on_rank_0 = true;
}

void stc_expect_evaluation(stc_trainer *trainer, bool on) {
    trainer->expects_evaluation = on;
}

void stc_shorten_predictions(stc_trainer *trainer, bool on) {
    trainer->cache.splitter.shortens_predictions = on;
}

void stc_listen_to_progress(stc_trainer *trainer, stc_progress_listener listener) {
    trainer->progress_listener = listener;
}
