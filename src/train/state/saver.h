// A saver saves one step. The ranks' threads only copy. All that touches the disk runs on a helper
// thread, and all that needs the other ranks on the caller's, between steps:
//
//     caller   begin ─ fetch ─┬───── steps ─────┬─ gather the checksums ─┬─ steps ─┬─ end
//     helper                  └───── write ─────┘                        └ publish ┘
//
// Without a world the helper goes straight on from writing to publishing.
//
// Publishing begins by reading the frozen files that the step shares with the one before. If they
// are damaged, the caller writes them anew from the ranks' memory, and the step is published then.
#ifndef STC_TRAIN_STATE_SAVER_H
#define STC_TRAIN_STATE_SAVER_H

#include "planner/plan.h"
#include "train/state/train_state.h"
#include "train/workers/worker_threads.h"

// NULL stands for no save, in every call that takes one.
typedef struct stc_saver stc_saver;

typedef struct stc_save_source {
    stc_worker_threads *workers;
    stc_train_state *state; // its frozen weights learn of a step that has been published

    // Where the tensors lie, and whether there is room for a snapshot of them.
    stc_plan *plan;
    const stc_hardware *hardware;
} stc_save_source;

// Returns once the state has been copied, or unless it goes on in the background, saved. The caller
// destroys the saver even after a failure.
STC_MUST_USE stc_status stc_saver_start(const stc_save_source *source, const char *folder,
                                        const stc_save_options *options, stc_saver **out_saver);

// Whether this process is still at work on its part of a phase.
bool stc_saver_is_working(const stc_saver *saver);

// Takes a save in the background to its next phase if every rank is ready.
void stc_saver_poll(stc_saver *saver);

bool stc_saver_is_busy(const stc_saver *saver);

// Waits until the save has ended, and gives its outcome, once.
STC_MUST_USE stc_status stc_saver_finish(stc_saver *saver);

// Ends the save without communicating. In a world it waits only for this rank's helper.
void stc_saver_stop(stc_saver *saver);

// Follows either of those, once no rank is left that could still be copying.
void stc_saver_destroy(stc_saver *saver);

#endif
