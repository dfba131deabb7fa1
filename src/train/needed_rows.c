// Which rows of a batch a rank needs, and reading only those from a data set.
#include "train/trainer.h"

#include "io/data/batch_reader.h"

stc_replica_rows stc_own_rows(const stc_trainer *trainer, const stc_batch_split *split) {
    const stc_group *world = trainer->options.world;
    stc_mesh_sizes sizes = stc_mesh_sizes_of(trainer->cache.plan.layout.degrees);
    return (stc_replica_rows){split, stc_coordinates_of(sizes, stc_group_rank(world)).dp,
                              world ? sizes.dp : 1};
}

stc_status stc_trainer_needed_rows(stc_trainer *trainer, stc_mode mode, stc_batch outline,
                                   bool *out_needed) {
    stc_batch_marks marks;
    stc_batch_split split;
    outline = stc_batch_without_marks(outline, &marks);
    STC_TRY(stc_split_outline(&trainer->cache.splitter,
                              trainer->expects_evaluation ? STC_EVALUATE : mode,
                              trainer->state.variant, outline, marks, &split));
    stc_mark_rows(stc_own_rows(trainer, &split), out_needed);
    return STC_OK;
}

typedef struct selection {
    stc_trainer *trainer;
    stc_mode mode;
} selection;

static stc_status select_rows(void *context, stc_batch outline, bool *out_wanted) {
    const selection *asked = context;
    return stc_trainer_needed_rows(asked->trainer, asked->mode, outline, out_wanted);
}

stc_status stc_trainer_load_batch(stc_trainer *trainer, stc_mode mode, stc_dataset *dataset,
                                  int64_t first, int64_t rows, stc_batch *out_batch) {
    stc_row_selector selector = {select_rows, &(selection){trainer, mode}};
    bool needs_all = stc_own_rows(trainer, NULL).replicas == 1;
    return stc_dataset_select(dataset, first, rows, needs_all ? NULL : &selector, out_batch);
}
