// Times whole steps on empty stages, and divides by the actions of one rank. All that is left is
// the executor's own cost: instructions, transfers, and waits for the other rank to do as little.
//
//     bench_executor [SCHEDULE]
//
// The exit status is 1 if an action costs 2 µs or more.
#include <stagecoach/ext/op.h>
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS = 2, MOST_STAGES = 4, MOST_SCHEDULES = 16, MICRO_BATCHES = 256 };
enum { ROUNDS = 15, STEPS_A_ROUND = 41, STEPS = ROUNDS * STEPS_A_ROUND };
static const double target_seconds = 2e-6;

// ---- An empty stage: in F, in I and in W, one kernel passes one number on ----

static stc_status pass_on(const stc_call *call) {
    *(float *)call->outputs[0].data = *(const float *)call->inputs[0].data;
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward);

static const stc_op empty_op = {.name = "empty", .gradient = differentiate, .kernel = pass_on};

static void differentiate(stc_graph *graph, stc_backward *backward) {
    for (int input = 0; input < 2; input++)
        backward->input_gradients[input] =
            STC_APPLY(graph, &empty_op, NULL, backward->output_gradients[0]);
}

typedef struct layer {
    stc_parameter weight;
    bool last;
} layer;

static void forward_layer(stc_graph *graph, const void *data, stc_tuple *tuple) {
    const layer *l = data;
    stc_value x = tuple->count ? tuple->values[0] : stc_batch_input(graph, "x");
    x = STC_APPLY(graph, &empty_op, NULL, x, stc_use(graph, l->weight));
    if (l->last)
        stc_add_loss(graph, "x", stc_reshape(graph, x, STC_SCALAR(STC_F32)), STC_PER_ROW, NULL);
    *tuple = (stc_tuple){1, {x}};
}

// ---- Timing ----

typedef struct trial {
    const stc_scheduler *scheduler;
    int ranks;
    int stages;
    int actions; // of each rank, in a step
    int steps;
    double seconds[STEPS];
} trial;

static stc_status count_actions(trial *t) {
    stc_schedule *schedule = NULL;
    STC_TRY(stc_schedule_create(t->scheduler, t->ranks, MICRO_BATCHES, &schedule));
    t->stages = stc_schedule_get_shape(schedule).stages;
    t->actions = 0;
    for (int rank = 0, count = 0; rank < t->ranks; rank++) {
        stc_schedule_actions(schedule, rank, &count);
        t->actions += count;
    }
    t->actions /= t->ranks;
    stc_schedule_destroy(schedule);
    return STC_OK;
}

static stc_status take_steps(trial *t, stc_trainer *trainer, stc_batch batch) {
    for (int step = 0; step < STEPS_A_ROUND; step++) {
        double start = stc_clock_seconds();
        STC_TRY(stc_trainer_step(trainer, batch, NULL));
        t->seconds[t->steps++] = stc_clock_seconds() - start;
    }
    return STC_OK;
}

// The first layer's input has no gradient, so the first stage has two layers, to give it an I.
static stc_status train(trial *t, stc_model *model) {
    static const float rows[MICRO_BATCHES];
    for (int i = 0; i <= t->stages; i++) {
        layer l = {stc_model_add_parameter(model, STC_TYPE(STC_F32, 1), (stc_parameter_options){0},
                                           "weight %d", i),
                   i == t->stages};
        stc_model_add_layer(model, forward_layer, &l, sizeof l, "layer %d", i);
    }
    stc_batch_tensor x = {.name = "x", .type = STC_TYPE(STC_F32, MICRO_BATCHES), .data = rows};
    stc_batch batch = {&x, 1};
    stc_trainer_options options = {
        .optimizer = stc_sgd(0),
        .device = STC_CPU,
        .ranks = t->ranks,
        .replicas = 1,
        .threads = 1,
        .scheduler = t->scheduler,
        .layers_per_stage = (const int[MOST_STAGES]){2, 1, 1, 1},
        .stage_count = t->stages,
        .recompute = STC_RECOMPUTE_NEVER,
    };
    stc_trainer *trainer = NULL;
    STC_TRY(stc_trainer_create(model, batch, &options, &trainer));
    stc_status status = take_steps(t, trainer, batch);
    stc_trainer_destroy(trainer);
    return status;
}

static stc_status measure(trial *t) {
    STC_TRY(count_actions(t));
    stc_model *model = NULL;
    STC_TRY(stc_model_create(&model));
    stc_status status = train(t, model);
    stc_model_destroy(model);
    return status;
}

// ---- The report ----

static int compare_seconds(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

// Prints a trial's cells, and gives the seconds of an action.
static double print_trial(trial *t) {
    qsort(t->seconds, STEPS, sizeof *t->seconds, compare_seconds);
    double scale = 1e6 / t->actions;
    printf(" %.2f | %.2f to %.2f |", scale * t->seconds[STEPS / 2], scale * t->seconds[STEPS / 4],
           scale * t->seconds[3 * STEPS / 4]);
    return t->seconds[STEPS / 2] / t->actions;
}

static bool print_table(trial *trials, int count) {
    puts("| schedule | µs an action, 1 rank | middle half | 2 ranks | middle half |\n"
         "| --- | --- | --- | --- | --- |");
    double worst = 0;
    for (trial *t = trials; t < trials + count; t++) {
        if (t->ranks == 1)
            printf("| %s |", t->scheduler->name);
        worst = fmax(worst, print_trial(t));
        if (t->ranks == MOST_RANKS)
            putchar('\n');
    }
    bool met = worst < target_seconds;
    printf("\n%s: an action costs up to %.2f µs, of %g allowed\n", met ? "met" : "MISSED",
           1e6 * worst, 1e6 * target_seconds);
    return met;
}

int main(int argument_count, char **arguments) {
    const stc_scheduler *chosen = argument_count == 2 ? stc_scheduler_find(arguments[1]) : NULL;
    if (argument_count > 1 && !chosen) {
        fputs("usage: scripts/bench executor [SCHEDULE]\n", stderr);
        return 2;
    }
    static trial trials[MOST_SCHEDULES * MOST_RANKS];
    int count = 0;
    for (int i = 0; i < MOST_SCHEDULES && stc_scheduler_at(i); i++)
        for (int ranks = 1; ranks <= MOST_RANKS && (!chosen || chosen == stc_scheduler_at(i));
             ranks++)
            trials[count++] = (trial){.scheduler = stc_scheduler_at(i), .ranks = ranks};

    // They take turns, so that a noisy moment cannot fall on one alone.
    stc_status status = STC_OK;
    for (int turn = 0; !status && turn < ROUNDS * count; turn++)
        status = measure(&trials[turn % count]);
    if (!status)
        return print_table(trials, count) ? 0 : 1;
    fprintf(stderr, "bench_executor: %s\n", stc_status_message(status));
    stc_status_free(status);
    return 2;
}
