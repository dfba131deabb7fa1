// Whichever call fails in the command, it ends with one error that names the cause, and --resume
// then gives the run that was left alone.
#include "cli/runs.h"
#include "faults/inject.h"
#include "faults/sweep.h"

#include "base/folder.h"

#include <stdio.h>

COMMAND_SUITE(command);

#define WHOLE_RUN                                                                                  \
    "train --model small.json --tokenizer bytes --data text.txt --val-data text.txt --steps 3 "    \
    "--batch-size 4 --eval-every 2 --lr-schedule constant --pp 2 --threads 1 --save-every 1 "      \
    "--keep 1 --timeout 30 --out run "

// What is done to the folder "run", which begins as a copy of `before`.
typedef struct act {
    const char *before;
    const char *line;
} act;

static const act first_start = {NULL, WHOLE_RUN};
static const act resumption = {"begun", "train --out run --resume --steps 3 --tokenizer bytes"};
static const act overwriting = {"begun", WHOLE_RUN "--overwrite"};
static const act export = {"whole", "export run --out run/exported --overwrite"};

typedef struct trial {
    fault_kind kind;
    int rank; // of two processes, or ALONE
    long nth;
    const act *act;
} trial;

enum { ALONE = -1 };

static void perform_unharmed(const char *line) {
    unsetenv("FAULT");
    outcome ended = stagecoach("%s", line);
    cr_assert_eq(ended.status, 0, "%s", ended.err);
}

// Gives what the rank has left in the file "fault-count".
static fault_tally perform(trial t, outcome *out_ended) {
    must_succeed(stc_path_remove("run"));
    if (t.act->before)
        must_run("cp", "-r %s run", t.act->before);
    char fault[64];
    snprintf(fault, sizeof fault, "%d %ld %d", t.kind, t.nth, t.rank == ALONE ? 0 : t.rank);
    setenv("FAULT", fault, true);
    *out_ended =
        stagecoach("%s%s", t.rank == ALONE ? "" : "launch -n 2 -- stagecoach ", t.act->line);
    // It is empty if the command has ended on the spot.
    char *victim = contents_of("fault-count", NULL);
    long count = strtol(victim, &victim, 10);
    return (fault_tally){count, !*victim ? "a call" : victim[1] ? victim + 1 : NULL};
}

static int lines_in(const char *path) {
    int count = 0;
    for (const char *at = contents_of(path, NULL); *at; at++)
        count += *at == '\n';
    return count;
}

// It may do without some memory, a thread, or what it only looks at.
static bool may_be_survived(fault_kind kind, outcome ended) {
    bool loses_data = kind == FAULT_WRITE || kind == FAULT_SYNC || kind == FAULT_RENAME ||
                      kind == FAULT_FULL_DISK;
    return !loses_data || strstr(ended.err, "warning: ");
}

static bool is_clear(fault_kind kind, bool struck, outcome ended) {
    const char *error = strstr(ended.err, "stagecoach: error: ");
    if (ended.status == 0)
        return !error && (!struck || may_be_survived(kind, ended));
    return ended.status <= 2 && struck && error && strstr(error, fault_descriptions[kind].symptom);
}

static void try_fault(trial t) {
    outcome ended;
    const char *victim = perform(t, &ended).victim;
    const char *complaint =
        !is_clear(t.kind, victim, ended)                    ? "has no clear ending"
        : strstr(steps_of("run"), "damaged")                ? "set a whole step aside"
        : t.act == &resumption && newest_step_of("run") < 2 ? "lost a step"
        : !ended.status && lines_in("run/summary.json") != lines_in("whole/summary.json")
            ? "spoilt the summary"
            : NULL;
    if (complaint)
        cr_expect_fail("%s %ld (%s) on rank %d %s, with status %d, in: %s\n%s",
                       fault_descriptions[t.kind].name, t.nth, victim ? victim : "not reached",
                       t.rank, complaint, ended.status, t.act->line, ended.err);
    if (ended.status)
        perform_unharmed(t.act == &export ? export.line : WHOLE_RUN "--resume");
    expect_same_run("run", "whole");
    if (t.act == &export)
        expect_same_folder("run/exported", "whole/model");

    command_forget();
    scratch_forget();
    command_furnish();
}

static void make_runs_unharmed(void) {
    setenv("HWLOC_SYNTHETIC", "pu:1", true); // reading the real machine would take most of the time
    put_text("small.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": 64, "
                           "\"n_embd\": 4, \"n_head\": 1, \"n_layer\": 1}");
    perform_unharmed(WHOLE_RUN "--out begun --steps 2");
    perform_unharmed(WHOLE_RUN "--out whole");
}

// The quick mode takes two of these for each kind of fault.
static const trial scenes[] = {
    {.act = &first_start, .rank = ALONE}, {.act = &first_start, .rank = 0},
    {.act = &first_start, .rank = 1},     {.act = &resumption, .rank = ALONE},
    {.act = &resumption, .rank = 0},      {.act = &resumption, .rank = 1},
    {.act = &overwriting, .rank = ALONE}, {.act = &export, .rank = ALONE},
};

static void sweep_acts(fault_kind kind, long thorough) {
    long trials = 0, total = 0;
    for (sweep among = sweep_begin(STC_COUNT(scenes), sweep_size(2, EVERY_CALL));
         sweep_next(&among);) {
        trial t = scenes[(among.nth + kind) % STC_COUNT(scenes)];
        t.kind = kind;
        outcome ended;
        long calls = perform(t, &ended).count;
        cr_assert_eq(ended.status, 0, "%s", ended.err);
        sweep s = sweep_begin(calls, sweep_size(1, thorough));
        while ((t.nth = sweep_next(&s)))
            if (sweep_owns(s.made))
                try_fault(t);
        trials += s.trials;
        total += s.total;
    }
    cr_assert_gt(trials, 0, "no call is counted");
    cr_log_info("%s, the command: %ld trials of %ld", fault_descriptions[kind].name, trials, total);
}

Test(command, ends_cleanly_whichever_allocation_fails) {
    make_runs_unharmed();
    sweep_acts(FAULT_ALLOCATION, 150);
    sweep_acts(FAULT_THREAD, EVERY_CALL);
}

Test(command, ends_cleanly_whichever_file_cannot_be_opened_or_read) {
    make_runs_unharmed();
    sweep_acts(FAULT_OPEN, EVERY_CALL);
    sweep_acts(FAULT_READ, EVERY_CALL);
}

Test(command, ends_cleanly_whichever_write_sync_or_rename_fails) {
    make_runs_unharmed();
    sweep_acts(FAULT_WRITE, EVERY_CALL);
    sweep_acts(FAULT_SYNC, EVERY_CALL);
    sweep_acts(FAULT_RENAME, EVERY_CALL);
}

Test(command, ends_cleanly_wherever_the_disk_fills_up) {
    make_runs_unharmed();
    sweep_acts(FAULT_FULL_DISK, 30);
}
