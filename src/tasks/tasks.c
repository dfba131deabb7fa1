#include "tasks/tasks.h"

#include <string.h>

// A model's default is the first that suits it.
const stc_task *const *stc_tasks(void) {
    static const stc_task *const tasks[] = {&stc_causal_task,   &stc_masked_task, &stc_seq2seq_task,
                                            &stc_classify_task, &stc_dpo_task,    NULL};
    return tasks;
}

const stc_task *stc_find_task(const char *name) {
    const stc_task *const *each = stc_tasks();
    while (*each && strcmp((*each)->name, name) != 0)
        each++;
    return *each;
}
