// Follows a run's losses, to tell whether it has diverged or has stopped gaining, and which saved
// steps it must not lose.
//
// A step's loss is measured before its update, so it tells of the weights of the step before.
#ifndef STC_RUN_LOSS_MONITOR_H
#define STC_RUN_LOSS_MONITOR_H

#include <stagecoach/run.h>

typedef struct stc_loss_monitor {
    double limit; // the one that was given, or twice the data's first loss if that is more
    bool has_default_limit;
    double smoothed, lowest; // a moving average, and the least that it has been
    int64_t above_since;     // the first of the steps in a row that are above the limit; 0 for none

    // Each is 0 for none.
    int64_t data_since;     // losses before this step were of other data
    int64_t reference_step; // the newest whose batch had a loss near the lowest
    int64_t sound_step;     // the newest whose weights gave a loss near the lowest
    int64_t saved_step;     // the newest
    int64_t good_step;      // the newest that is both
    int64_t best_step;      // the saved one with the least held-out loss
    double best_val_loss;
    int64_t val_since;        // held-out losses before this step were of other data
    int64_t former_best_step; // the best by those

    // Of all evaluations on today's held-out data, saved or not.
    double lowest_val_loss;
    double least_gain;                // by which one must lower that, and more
    int64_t evaluations_without_gain; // in a row
} stc_loss_monitor;

stc_loss_monitor stc_loss_monitor_start(const stc_loop_options *loop);

// A loss that is not finite, as of a step that was skipped, says nothing.
void stc_loss_monitor_add(stc_loss_monitor *m, int64_t step, double loss);

// Here and below, `val_loss` is NaN for a step that was not evaluated.
void stc_loss_monitor_add_evaluation(stc_loss_monitor *m, int64_t step, double val_loss);

// Whether saving the step would make it `best_step`.
bool stc_loss_monitor_is_best(const stc_loss_monitor *m, int64_t step, double val_loss);

void stc_loss_monitor_add_save(stc_loss_monitor *m, int64_t step, double val_loss);

// Adds what a run did before it was resumed, from its log and its folder of saved steps.
// `model_step`, unless it is 0, can be the best even if it is no longer among those.
STC_MUST_USE stc_status stc_loss_monitor_read(stc_loss_monitor *m, const char *log,
                                              const char *checkpoints, int64_t model_step);

// Whether the loss has stayed above the limit for longer than a spike lasts.
bool stc_loss_monitor_suspects(const stc_loss_monitor *m, int64_t step);

// Takes the loss of the weights after `step` on the batch of the reference step, and fails if that
// is above the limit. `rate` is what the message calls the learning rate.
STC_MUST_USE stc_status stc_loss_monitor_check(stc_loss_monitor *m, int64_t step, double loss,
                                               const char *rate);

#endif
