// The checkpoint directory, which holds a run's saved steps. A step's name tells how far it has
// come, and each arrow is one rename, so a process may be killed at any moment:
//
//     .step-N.NONCE ──▶ step-N ──┬──▶ .step-N.removed    once enough newer ones are whole
//                                ├──▶ step-N.old         while another step N takes its place
//                                └──▶ step-N.damaged     and stays there
//
// Whatever starts with ".step-" is left over, and the next save clears it away.
#ifndef STC_IO_SAVED_DIRECTORY_H
#define STC_IO_SAVED_DIRECTORY_H

#include "base/folder.h"

typedef struct stc_step_entry {
    int64_t step;
    bool old; // it serves only where the one that was to replace it is missing or damaged
} stc_step_entry;

// Zero is an empty one.
typedef struct stc_checkpoint_directory {
    stc_heap heap;
    STC_LIST(stc_step_entry) steps; // newest first
    const char *set_aside;          // the name of one damaged step, or NULL
    stc_names left_over;
} stc_checkpoint_directory;

// A missing folder counts as an empty one. Clear the heap even after a failure.
STC_MUST_USE stc_status stc_list_checkpoint_directory(const char *folder,
                                                      stc_checkpoint_directory *out_directory);

STC_MUST_USE stc_status stc_step_entry_path(const char *folder, stc_step_entry entry,
                                            stc_path *out_path);

STC_MUST_USE stc_status stc_step_entry_set_aside(const char *folder, stc_step_entry entry,
                                                 stc_path *out_path);

// A step that is being written.
typedef struct stc_partial_step {
    stc_path folder;
    stc_path path;
    int64_t step;
    bool begun;
    int lock;
} stc_partial_step;

// Only names it. The nonce keeps a killed run's last writers out of a later run's step.
STC_MUST_USE stc_status stc_partial_step_name(const char *folder, int64_t step, int64_t nonce,
                                              stc_partial_step *out_partial);

// One process begins, publishes and ends it. Others may write files into it meanwhile.
STC_MUST_USE stc_status stc_partial_step_begin(stc_partial_step *partial);

// Its files must have been synced. All but the newest `keep` steps then go, or with 0 none.
STC_MUST_USE stc_status stc_partial_step_publish(const stc_partial_step *partial, int keep);

// Removes whatever was not published. It accepts a step that has not begun.
void stc_partial_step_end(stc_partial_step *partial);

#endif
