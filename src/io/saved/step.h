// One saved step's folder.
#ifndef STC_IO_SAVED_STEP_H
#define STC_IO_SAVED_STEP_H

#include <stagecoach/saved.h>

#include "io/saved/manifest.h"

// The name of a rank's file.
#define STC_RANK_FILE_FORMAT "rank-%05d.safetensors"

struct stc_saved {
    stc_path path;
    stc_path attachments;
    stc_manifest manifest;
};

// Adds the options' attachments to a draft and to its manifest, and writes that. The manifest must
// list the ranks' files as they are.
STC_MUST_USE stc_status stc_seal_step(const char *path, stc_manifest *manifest,
                                      const stc_save_options *options);

// stc_saved_open, which may leave out the check of the files.
STC_MUST_USE stc_status stc_saved_load(const char *path, stc_group *world, bool unchecked,
                                       stc_saved **out_saved);

// What a replica is to start from, or NULL. Where fewer were saved, they take turns.
const stc_saved_parameter *stc_saved_lookup(const stc_saved *saved, const char *name, int replica);

// Reads a range of a state that was saved. Several threads may call it at once.
STC_MUST_USE stc_status stc_saved_read(const stc_saved *saved, const stc_saved_parameter *parameter,
                                       stc_state state, stc_shard range, void *out_data);

#endif
