// Steps of one folder share the files of their frozen weights, by hard links. So each step is whole
// by itself, and the disk has those files until the last step that holds them is removed.
#ifndef STC_IO_SAVED_FROZEN_FILES_H
#define STC_IO_SAVED_FROZEN_FILES_H

#include "io/saved/directory.h"
#include "io/saved/step.h"

// Tells a step from any other that may have taken its name. Zero is no step.
typedef struct stc_step_identity {
    int64_t step;
    uint64_t checksum; // of its manifest
} stc_step_identity;

static inline stc_step_identity stc_step_identity_of(const stc_manifest *manifest) {
    return (stc_step_identity){manifest->step, manifest->checksum};
}

// Opens the manifest of a step in `folder`. It gives NULL if that step is no longer there.
stc_saved *stc_open_earlier_step(const char *folder, stc_step_identity identity);

// Whether the step has all of a parameter's weights in frozen files.
bool stc_is_in_frozen_files(const stc_saved *saved, const stc_saved_parameter *parameter);

// Links a step's frozen files into a partial one. It gives false, and links none, if it cannot link
// them all, as where the file system has no hard links.
bool stc_link_frozen_files(const stc_saved *earlier, const stc_partial_step *partial);

// Reads the files that were linked. Unless all match their checksums, it unlinks them and gives
// false.
bool stc_verify_frozen_files(const stc_saved *earlier, const stc_partial_step *partial);

// Adds the files that were linked to a manifest, and gives its parameters their slices of them.
STC_MUST_USE stc_status stc_add_frozen_files(stc_manifest *manifest, const stc_saved *earlier);

#endif
