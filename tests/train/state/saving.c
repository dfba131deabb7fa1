#include "train/state/saving.h"

#include <dirent.h>
#include <stdio.h>

stc_batch vectors_of(int64_t step) {
    return vector_batch(STC_F32, 6, (uint64_t)step);
}

stc_status train_on_vectors(stc_trainer *trainer, int64_t first, int64_t last) {
    for (int64_t step = first; step <= last; step++) {
        stc_result result;
        STC_TRY(stc_trainer_step(trainer, vectors_of(step), &result));
        if (result.step != step)
            return stc_fail(STC_FAILED, "step %d came as %d", (int)step, (int)result.step);
    }
    return STC_OK;
}

stc_trainer *small_trainer(const stc_saved *resume) {
    stc_trainer_options options = {.ranks = 2, .optimizer = stc_adamw(0.01), .resume = resume};
    return net_trainer(dense_net(STC_F32, 2), vectors_of(1), options);
}

void save_steps(const char *folder, int steps, int keep) {
    stc_trainer *trainer = small_trainer(NULL);
    for (int step = 1; step <= steps; step++) {
        EXPECT_OK(train_on_vectors(trainer, step, step));
        EXPECT_OK(stc_trainer_save(trainer, folder, &(stc_save_options){.keep = keep}));
    }
    stc_trainer_destroy(trainer);
}

int64_t newest_step(const char *folder, stc_find_options options) {
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_find(folder, &options, &saved));
    int64_t step = saved ? stc_saved_step(saved) : -1;
    stc_saved_close(saved);
    return step;
}

const char *names_in(const char *folder) {
    enum { ROOM = 1024 };
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    cr_assert_geq(count, 0, "cannot list %s", folder);
    char *names = lasting(ROOM);
    for (int i = 0; i < count; i++) {
        size_t length = strlen(names);
        if (entries[i]->d_name[strspn(entries[i]->d_name, ".")])
            snprintf(names + length, ROOM - length, "%s%s", length ? " " : "", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

void expect_same_state(stc_trainer *actual, stc_trainer *expected) {
    static const stc_state states[] = {STC_WEIGHTS, STC_FIRST_MOMENT, STC_SECOND_MOMENT,
                                       STC_THIRD_STATE, STC_FOURTH_STATE};
    for (int i = 0; i < stc_model_parameter_count(stc_trainer_model(expected)); i++) {
        for (int s = 0; s < STC_COUNT(states); s++) {
            stc_tensor one = trainer_state(actual, states[s], i);
            stc_tensor other = trainer_state(expected, states[s], i);
            expect_close(&one, &other, 0, s ? "a moment" : "a weight");
        }
        cr_assert_eq(stc_trainer_updates(actual, (stc_parameter){i + 1}),
                     stc_trainer_updates(expected, (stc_parameter){i + 1}));
    }
}
