// After a refusal: searching again with one thing changed, to say what would fit.
#include "planner/search/search.h"

#include <stagecoach/format.h>

#include "planner/layout_check.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_REMEDIES = 3, MOST_DOUBLINGS = 8, MOST_RANKS = 4096 };

typedef struct adviser {
    stc_planner *planner;
    const stc_trainer_options *asked;
    const stc_chosen_layout *chosen; // by the last search
    char text[512];
    int count;
    stc_status error;
} adviser;

// An option that makes the run impossible is just no remedy.
static bool fits_by(adviser *a, const stc_trainer_options *options,
                    stc_status (*search)(stc_planner *, const stc_trainer_options *,
                                         stc_status *)) {
    if (a->error || a->count == MOST_REMEDIES)
        return false;
    stc_status refusal = STC_OK;
    stc_status status = search(a->planner, options, &refusal);
    bool fitting = !status && !refusal;
    stc_status_free(refusal);
    if (stc_status_code(status) == STC_INVALID)
        stc_status_free(status);
    else
        a->error = status;
    return fitting;
}

static bool fits(adviser *a, const stc_trainer_options *options) {
    return fits_by(a, options, stc_search);
}

STC_PRINTF(2) static void offer(adviser *a, const char *format, ...) {
    char remedy[160];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remedy, sizeof remedy, format, arguments);
    va_end(arguments);
    size_t used = strlen(a->text);
    snprintf(a->text + used, sizeof a->text - used, "%swith %s", a->count++ ? ", or " : "", remedy);
}

// Left open, the planner has tried it already. The cheaper comes first.
static void recompute_more(adviser *a) {
    static const stc_recompute modes[] = {STC_RECOMPUTE_SELECTIVE, STC_RECOMPUTE_EXCEPT_LAST};
    stc_trainer_options o = *a->asked;
    for (int i = 0; a->asked->recompute && i < STC_COUNT(modes); i++) {
        o.recompute = modes[i];
        if (o.recompute != a->asked->recompute && fits(a, &o)) {
            offer(a, "recompute %s", stc_recompute_name(o.recompute));
            return;
        }
    }
}

// Opens all else that the user has fixed of the layout, and names what the planner then changes.
static void open_the_layout(adviser *a) {
    const stc_trainer_options *asked = a->asked;
    const stc_chosen_layout *chosen = a->chosen;
    stc_trainer_options o = *asked;
    o.sharding.strategy = STC_SHARD_AUTO;
    o.sharding.shard_size = 0;
    if (asked->sharding.strategy && fits(a, &o))
        offer(a, "sharding %s", stc_strategy_name(chosen->sharding.strategy));
    o = *asked;
    o.scheduler = NULL;
    if (asked->scheduler && !asked->layers_per_stage && fits(a, &o))
        offer(a, "schedule %s", chosen->scheduler->name);
    o = *asked;
    o.layers_per_stage = NULL;
    o.balance = STC_BALANCE_MEMORY;
    o.ranks = asked->layers_per_stage ? chosen->degrees.ranks : asked->ranks;
    if (asked->balance != STC_BALANCE_MEMORY && fits(a, &o))
        offer(a, "the stages balanced by memory");
}

static stc_status split_anew(stc_planner *planner, stc_batch_splitter *splitter) {
    const stc_planner_input *input = &planner->input;
    const stc_batch_split *splits = NULL;
    STC_TRY(stc_split_example(splitter, input->options->purpose, input->options->variants,
                              input->example, &splits));
    return stc_use_splits(planner, splits);
}

static void shrink_micro_batches(adviser *a, stc_batch_splitter *splitter) {
    const stc_batch_split *as_asked = a->planner->input.splits;
    splitter->options.padding_free.balanced = false; // the advice must hold for rows in order too
    for (int64_t fewer = as_asked->micro_batch_rows / 2; fewer >= 1 && !a->error; fewer /= 2) {
        splitter->options.micro_batch_rows = fewer;
        stc_status status = split_anew(a->planner, splitter);
        bool splits = !status; // a layer may refuse so few rows, as batch norm does one
        a->error = stc_status_ignore(status, STC_INVALID);
        if (splits && fits(a, a->asked)) {
            offer(a, "a micro-batch size of %" PRId64, fewer);
            break;
        }
    }
    if (!a->error)
        a->error = stc_use_splits(a->planner, as_asked);
}

static void offload(adviser *a) {
    static const char *const kinds[] = {"the optimizer", "the optimizer and the parameters"};
    stc_trainer_options o = *a->asked;
    for (int i = 0; a->planner->hardware.backend->accelerator && i < 2; i++) {
        o.offload |= i ? STC_OFFLOAD_PARAMETERS : STC_OFFLOAD_OPTIMIZER;
        if (o.offload != a->asked->offload && fits(a, &o)) {
            offer(a, "%s offloaded", kinds[i]);
            return;
        }
    }
}

// Each thread has a workspace.
static void use_one_thread(adviser *a, stc_degrees refused) {
    stc_trainer_options o = *a->asked;
    o.threads = 1;
    if (refused.threads > 1 && fits(a, &o))
        offer(a, "one thread for each rank");
}

static stc_short_text describe_mesh(stc_degrees mesh) {
    char tp[32] = "", cp[32] = "";
    if (mesh.tp > 1)
        snprintf(tp, sizeof tp, " by tp %d", mesh.tp);
    if (mesh.cp > 1)
        snprintf(cp, sizeof cp, " by cp %d", mesh.cp);
    stc_short_text out;
    snprintf(out.text, sizeof out.text, "%d in the pipeline by %d replica%s%s%s", mesh.ranks,
             mesh.replicas, mesh.replicas > 1 ? "s" : "", tp, cp);
    return out;
}

// With the replicas left open, the planner has tried it already. The advice that follows is for the
// tp and cp that came nearest.
static void divide_layers(adviser *a, stc_degrees refused) {
    stc_trainer_options o = *a->asked;
    o.ranks = o.replicas = 0;
    o.layers_per_stage = NULL;
    bool helps = a->asked->replicas &&
                 stc_chooses_tp_or_cp(&o, a->planner->input.split.compiled.model,
                                      a->planner->hardware.world_size) &&
                 fits_by(a, &o, stc_search_partitionings);
    if (helps && memcmp(&a->chosen->degrees, &refused, sizeof refused) != 0)
        offer(a, "%d %s, as %s", a->planner->hardware.world_size,
              a->planner->hardware.backend->accelerator ? "GPUs" : "ranks",
              describe_mesh(a->chosen->degrees).text);
}

// Ranks that are added are taken to bring memory of their own, as GPUs and machines do.
static void add_ranks(adviser *a, stc_degrees refused) {
    int ranks = stc_world_size(refused);
    stc_hardware *hardware = &a->planner->hardware;
    stc_trainer_options o = *a->asked;
    o.ranks = o.replicas = 0;
    o.layers_per_stage = NULL;
    if (!hardware->world_size) {
        hardware->rates.threads = 1;
        hardware->budget.neighbours =
            hardware->budget.limit < hardware->budget.host ? MOST_RANKS : 1;
    }
    for (int doubling = 0; doubling < MOST_DOUBLINGS && ranks << doubling <= MOST_RANKS;
         doubling++) {
        hardware->world_size = ranks << doubling;
        if (!fits(a, &o))
            continue;
        bool on_machines = !hardware->backend->accelerator && hardware->budget.neighbours == 1;
        if (doubling == 0 && a->chosen->degrees.ranks == refused.ranks &&
            (!on_machines || ranks == 1))
            continue; // it is not the ranks that have changed
        offer(a, "%d %s, as %s", hardware->world_size,
              hardware->backend->accelerator ? "GPUs"
              : on_machines                  ? "machines"
                                             : "ranks",
              describe_mesh(a->chosen->degrees).text);
        return;
    }
}

stc_status stc_advise(stc_planner *planner, const stc_trainer_options *asked, stc_status refusal) {
    adviser a = {.planner = planner, .asked = asked, .chosen = &planner->plan->layout};
    stc_degrees refused = planner->plan->layout.degrees;
    stc_batch_splitter splitter = {.options = planner->input.split};
    planner->advising = true;
    recompute_more(&a);
    open_the_layout(&a);
    shrink_micro_batches(&a, &splitter);
    offload(&a);
    use_one_thread(&a, refused);
    int offered = a.count;
    divide_layers(&a, refused);
    if (a.count == offered)
        add_ranks(&a, refused);
    stc_status advised =
        a.error ? a.error
        : a.count
            ? stc_fail(STC_INVALID, "%s. It would fit %s", stc_status_message(refusal), a.text)
            : stc_fail(STC_INVALID, "%s. No one change of the layout makes it fit",
                       stc_status_message(refusal));
    stc_plan_clear(planner->plan); // it may borrow from the splitter
    stc_batch_splitter_clear(&splitter);
    stc_status_free(refusal);
    return advised;
}
