// Saved steps: all that a trainer needs to go on as if it had never stopped, at any layout and on
// any device. A folder holds them as step-N, which is there whole or not at all. Frozen weights are
// written once, and the folder's steps share their files by hard links where there are such.
//
// In a world every rank makes each call that takes a trainer or a world, and gets the same result.
// The folder must then be on a file system that all ranks share. A rank that is writing or checking
// a step does not count as silent.
#ifndef STAGECOACH_SAVED_H
#define STAGECOACH_SAVED_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

// The folder in a step that holds the files of `attach`.
#define STC_ATTACHMENTS "attached"

// ---- Saving ----

typedef struct stc_save_options {
    // Once this step is whole, all but the newest `keep` are removed. 0 keeps them all.
    int keep;

    // Returns once the state has been copied, and writes it while training goes on. Where memory
    // has no room for that copy, and without this, the state is written a slice at a time.
    bool in_background;

    // Any UTF-8 text of the caller's, such as its position in the data. A world saves rank 0's.
    const char *notes;

    // Writes files of the caller's, but no folders, into `folder`. They are checked like the rest.
    // It runs on rank 0 and on a thread of its own, so `context` must last until the save has
    // ended.
    stc_status (*attach)(void *context, const char *folder);
    void *context;
} stc_save_options;

// Saves the state after the last step as `folder`/step-N, between steps. It first ends the save
// before it, and fails if that failed. A step of the same number is replaced, and a folder that
// holds a later one is refused. A trained weight that is not finite fails with STC_NOT_FINITE. A
// failure leaves earlier steps whole, and the trainer fit to go on. `options` may be NULL.
STC_MUST_USE stc_status stc_trainer_save(stc_trainer *trainer, const char *folder,
                                         const stc_save_options *options);

// Whether a save is still under way in the background. In a world it ends during some later step,
// and all ranks get the same answer. Nothing is communicated.
bool stc_trainer_is_saving(const stc_trainer *trainer);

// Waits for the save in the background, if there is one, and gives its outcome, once. Destroying
// a trainer also waits, but tells nothing, and in a world may leave the step unpublished.
STC_MUST_USE stc_status stc_trainer_finish_save(stc_trainer *trainer);

// The tensors of one saved step, over all ranks. It serves a trainer that was only planned too.
int64_t stc_trainer_saved_bytes(const stc_trainer *trainer);

// The part of those that is frozen weights, which the steps of a folder share.
int64_t stc_trainer_shared_bytes(const stc_trainer *trainer);

// ---- Finding ----

// An open step, which keeps no file open. As stc_trainer_options.resume it must last until
// stc_trainer_create returns.
typedef struct stc_saved stc_saved;

typedef struct stc_find_options {
    stc_group *world; // whose ranks share the checking; may be NULL

    // Renames each damaged step that is passed over to step-N.damaged, so that the run can save
    // that step anew. Without this nothing is changed.
    bool set_aside;

    // Checks only the manifest, for a quick look at the notes. It cannot go with `set_aside`.
    bool unchecked;

    // Is told of each damaged step that is passed over, on every rank. It may be NULL.
    void (*warn)(void *context, const char *message);
    void *context;
} stc_find_options;

// Opens the folder's newest step whose checksums all hold. It gives NULL only if no step was ever
// published there, and fails if some were and none is whole. `options` may be NULL.
STC_MUST_USE stc_status stc_saved_find(const char *folder, const stc_find_options *options,
                                       stc_saved **out_saved);

// Opens and checks the step at `path`. A damaged one fails with STC_DAMAGED, and one that is not
// there with STC_INVALID. `world` may be NULL, and so may the step that is closed.
STC_MUST_USE stc_status stc_saved_open(const char *path, stc_group *world, stc_saved **out_saved);
void stc_saved_close(stc_saved *saved);

// Whether `path` is meant as a step: it has a step's manifest, or its first rank's file.
bool stc_saved_is_step(const char *path);

// Removes all steps of a folder but the newest `keep`, which is at least 1, and those whose numbers
// are in `spared`. One process calls it, while no save is under way there.
STC_MUST_USE stc_status stc_saved_prune(const char *folder, int keep, const int64_t *spared,
                                        int spared_count);

// Removes every step of a folder, oldest first, but for those that were set aside, and then the
// folder if that leaves it empty.
STC_MUST_USE stc_status stc_saved_remove(const char *folder);

// ---- Reading ----

// The strings are valid while the step is open.
int64_t stc_saved_step(const stc_saved *saved); // the steps that had been taken
const char *stc_saved_path(const stc_saved *saved);
const char *stc_saved_notes(const stc_saved *saved);       // "" for none
const char *stc_saved_attachments(const stc_saved *saved); // the folder that `attach` filled

// Checks that the step has each of the model's parameters, of the same type, and gives a source
// for the weights alone, valid while the step is open. stc_safetensors_write can export them.
// The source fails if it is asked for a parameter that the step omits.
STC_MUST_USE stc_status stc_saved_bind(const stc_saved *saved, const stc_model *model,
                                       stc_weight_source *out_source);

// How the step stores a parameter's weights. They are read in the parameter's dtype all the same.
stc_storage_format stc_saved_storage(const stc_saved *saved, const char *name);

// Whether the step has only a checksum of a parameter, as its trainer had `omit_frozen`.
bool stc_saved_omits(const stc_saved *saved, const char *name);

// Reads from `base` each of the model's parameters that the step omits, and refuses the first that
// is not as it was. A trainer that resumes the step does this by itself.
STC_MUST_USE stc_status stc_saved_check_omitted(const stc_saved *saved, const stc_model *model,
                                                stc_weight_source base);

STC_END_DECLARATIONS

#endif
