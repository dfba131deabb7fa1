// One rank of a case, under any launcher. It prints "ok", or what is wrong.
//
//     check_ranks [--gpu] CASE
//     check_ranks --count-gpus
//
// With --gpu the ranks take their machine's GPUs in turn, and compiled graphs run there, over NCCL.
#include "collectives/ranks/cases.h"

#include "collectives/group.h"

#include <stdio.h>
#include <string.h>

// It has no `run` if there is none of that name.
static rank_case find(const char *name) {
    for (const conformance_fault *fault = conformance_faults;
         fault < conformance_faults + conformance_fault_count; fault++)
        if (strcmp(fault->name, name) == 0)
            return (rank_case){name, fault->run, fault->timeout, FINDS_IT_BROKEN};
    for (int index = 0; index < rank_case_count; index++)
        if (strcmp(rank_cases[index].name, name) == 0)
            return rank_cases[index];
    return (rank_case){0};
}

// A case's timeout may be far too short for making a communicator.
static stc_status run_on_gpus(const rank_case *chosen, stc_group *world) {
    int count = 0;
    STC_TRY(stc_gpu_count(&count));
    conformance_gpu = stc_group_local_rank(world) % count;
    static stc_group *on_gpus;
    STC_TRY(stc_group_on_gpu(world, conformance_gpu, &on_gpus));
    stc_status_free(stc_group_barrier(world)); // the case meets a quicker rank's failure too
    on_gpus->timeout = chosen->timeout;
    stc_status status = chosen->run(on_gpus);
    stc_group_fail(on_gpus, stc_status_copy(status));
    if (chosen->ending != JUST_EXITS)
        stc_group_destroy(on_gpus);
    return status;
}

static stc_status run(const char *name, bool on_gpus) {
    static stc_group *world; // so that a case may exit without a leak
    rank_case chosen = find(name);
    CHECK(chosen.run, "there is no case %s", name);
    STC_TRY(stc_launcher_join(on_gpus ? 60 : chosen.timeout, &world));
    CHECK(world, "there is no launcher");
    STC_TRY(on_gpus ? run_on_gpus(&chosen, world) : chosen.run(world));
    if (chosen.ending == JUST_EXITS)
        return STC_OK;
    stc_status left = stc_launcher_leave(world);
    if (chosen.ending == LEAVES)
        return left;
    CHECK(left, "leaving a group that has failed gave no error");
    stc_status_free(left);
    return STC_OK;
}

static int print_gpu_count(void) {
    int count = 0;
    stc_status status = stc_gpu_count(&count);
    if (status)
        puts(stc_status_message(status));
    else
        printf("%d\n", count);
    stc_status_free(status);
    return count == 0;
}

int main(int count, char **words) {
    if (count == 2 && strcmp(words[1], "--count-gpus") == 0)
        return print_gpu_count();
    bool on_gpus = count == 3 && strcmp(words[1], "--gpu") == 0;
    stc_status status = run(count == 2 + on_gpus ? words[count - 1] : "", on_gpus);
    bool passed = !status;
    puts(passed ? "ok" : stc_status_message(status));
    stc_status_free(status);
    return !passed;
}
