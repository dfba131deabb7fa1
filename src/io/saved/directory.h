// A shelf is a folder of saved steps. A step's name tells how far it has come, and each arrow is
// one rename, so a process may be killed at any moment:
//
//     .step-N.TICKET ──▶ step-N ──┬──▶ .step-N.removed    once enough newer ones are whole
//                                 ├──▶ step-N.old         while another step N takes its place
//                                 └──▶ step-N.damaged     and stays there
//
// Whatever starts with ".step-" is left over, and the next save clears it away.
#ifndef STC_IO_SAVED_DIRECTORY_H
#define STC_IO_SAVED_DIRECTORY_H

#include "base/folder.h"

typedef struct stc_shelved {
    int64_t step;
    bool old; // it serves only where the one that was to replace it is missing or damaged
} stc_shelved;

// Zero is an empty shelf.
typedef struct stc_shelf {
    stc_heap heap;
    STC_LIST(stc_shelved) steps; // newest first
    const char *set_aside;       // the name of one damaged step, or NULL
    stc_names left_over;
} stc_shelf;

// A missing folder is an empty shelf. Clear the heap even after a failure.
STC_MUST_USE stc_status stc_shelf_survey(const char *folder, stc_shelf *out_shelf);

STC_MUST_USE stc_status stc_shelved_path(const char *folder, stc_shelved shelved,
                                         stc_path *out_path);

STC_MUST_USE stc_status stc_shelf_set_aside(const char *folder, stc_shelved shelved,
                                            stc_path *out_path);

// A step in the making.
typedef struct stc_step_draft {
    stc_path folder;
    stc_path path;
    int64_t step;
    bool begun;
    int lock;
} stc_step_draft;

// Only names the draft. The ticket keeps a killed run's last writers out of a later run's draft.
STC_MUST_USE stc_status stc_step_draft_name(const char *folder, int64_t step, int64_t ticket,
                                            stc_step_draft *out_draft);

// One process begins, publishes and ends a draft. Others may write files into it meanwhile.
STC_MUST_USE stc_status stc_step_draft_begin(stc_step_draft *draft);

// Its files must have been synced. All but the newest `keep` steps then go, or with 0 none.
STC_MUST_USE stc_status stc_step_draft_publish(const stc_step_draft *draft, int keep);

// Removes whatever was not published. It accepts a draft that has not begun.
void stc_step_draft_end(stc_step_draft *draft);

#endif
