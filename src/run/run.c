// A run's life: opening, all that comes before the first step, and closing.
#include "run/run.h"

#include "base/memory.h"
#include "run/folder/checkpoints.h"

#include <inttypes.h>
#include <math.h>

// ---- Opening and closing ----

static stc_status open_run(stc_run *run) {
    stc_group *world = run->options.world;
    run->settings = json_object();
    STC_TRY(stc_group_settle(world, run->settings ? stc_resolve_run_options(&run->options)
                                                  : stc_out_of_memory()));
    STC_TRY(stc_run_files_check(&run->folder, &run->options));
    return run->options.resume ? stc_find_resumed_step(run) : STC_OK;
}

stc_status stc_run_open(const stc_run_options *options, stc_run **out_run) {
    *out_run = NULL;
    options = options ? options : &(stc_run_options){0};
    stc_run *run = stc_allocate(1, sizeof *run);
    if (!run) // the other ranks are at the first check of open_run
        return stc_group_settle(options->world, stc_out_of_memory());
    run->options = *options;
    run->state.first_step = 1;
    run->state.initial_val_loss = NAN;
    run->opened_at = stc_clock_seconds();
    run->is_rank_0 = stc_group_rank(options->world) == 0;
    stc_status status = open_run(run);
    if (status)
        stc_run_close(run);
    else
        *out_run = run;
    return status;
}

void stc_run_close(stc_run *run) {
    if (!run)
        return;
    stc_saved_close(run->resumed);
    json_decref(run->settings);
    json_decref(run->resumed_settings);
    stc_free(run->summary);
    stc_run_files_close(&run->folder);
    stc_free(run);
}

// ---- The state ----

const stc_run_state *stc_run_get_state(const stc_run *run) {
    return &run->state;
}

stc_path stc_run_folder(const stc_run *run) {
    return stc_run_files_name(&run->folder);
}

stc_short_text stc_run_replaced_steps(const stc_run *run) {
    return run->has_lost_folder ? (stc_short_text){""}
                                : stc_checkpoints_replaced(run->folder.checkpoints_path.text);
}

void stc_run_notify(stc_run *run, stc_run_event event) {
    stc_run_state *state = &run->state;
    state->best_step = run->monitor.best_step;
    state->best_val_loss = run->monitor.best_val_loss;
    bool is_at_the_end = stc_last_step(run) == run->loop.steps;
    state->stopped_early = !is_at_the_end && stc_is_out_of_patience(run);
    state->finished =
        state->stopped_early ||
        (is_at_the_end && !(run->loop.eval_batches && isnan(state->totals.last.val_loss)));
    if (run->loop.on_event)
        run->loop.on_event(run->loop.context, event, state);
}

// ---- Training ----

static stc_status resolve_rates(stc_run *run) {
    run->sets_rate = run->loop.rates || run->has_made_trainer;
    run->rates = run->loop.rates ? *run->loop.rates : (stc_rate_schedule){0};
    if (run->rates.peak == 0)
        run->rates.peak = run->optimizer_rate;
    if (!run->rates.total_steps)
        run->rates.total_steps = run->loop.steps;
    return run->has_made_trainer ? stc_check_rate_schedule(run) : STC_OK;
}

static stc_status check_trainer(const stc_run *run) {
    int64_t next = stc_trainer_next_step(run->trainer);
    STC_REQUIRE(next == run->state.first_step,
                "the trainer's next step is %" PRId64 ", but the run's is %" PRId64
                "; make it with stc_run_create_trainer, and take no steps of your own",
                next, run->state.first_step);
    return STC_OK;
}

// Everything that can refuse the run happens here. It ends with the folder made and locked.
static stc_status prepare(stc_run *run) {
    stc_loop_options *loop = &run->loop;
    stc_group *world = run->options.world;
    STC_TRY(stc_run_check_steps(run, loop->steps));
    STC_TRY(stc_group_settle(world, check_trainer(run)));
    STC_TRY(stc_group_settle(world,
                             stc_resolve_loop_options(loop, run->state.first_step, &run->options)));
    STC_TRY(resolve_rates(run));
    STC_TRY(stc_group_settle(world, stc_check_dropped_settings(run)));
    run->time_limit =
        (stc_time_limit){.began = loop->started_at != 0 ? loop->started_at : run->opened_at,
                         .seconds = loop->time_limit,
                         .saved_bytes = stc_trainer_saved_bytes(run->trainer)};
    STC_TRY(stc_prepare_loop(run));
    STC_TRY(stc_group_settle(world, run->is_rank_0 ? stc_check_disk_space(run) : STC_OK));
    return stc_run_files_claim(&run->folder, !loop->no_checkpoints);
}

stc_status stc_run_train(stc_run *run, stc_trainer *trainer, const stc_loop_options *options) {
    STC_REQUIRE(trainer && options, "a run needs a trainer, and options with .steps and .data");
    STC_REQUIRE(!run->trainer, "a run trains once; close it, and open it again with %s",
                run->options.wording.resume);
    run->trainer = trainer;
    run->loop = *options;
    STC_TRY(prepare(run));
    stc_run_notify(run, STC_RUN_STARTED);

    stc_status status = STC_OK, trace_status = STC_OK;
    if (run->loop.before_steps)
        status = stc_group_settle(run->options.world, run->loop.before_steps(run->loop.context));
    status = stc_finish_run(run, status ? status : stc_take_steps(run, &trace_status));
    stc_keep_first(&status, trace_status);
    return stc_status_while_running(stc_run_files_name_paths(&run->folder, status));
}
