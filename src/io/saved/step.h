// One saved step's folder.
#ifndef STC_IO_SAVED_STEP_H
#define STC_IO_SAVED_STEP_H

#include <stagecoach/saved.h>

#include "io/saved/manifest.h"

#include <stdatomic.h>

// The names of a rank's files: of all that may change, and of its frozen weights.
#define STC_RANK_FILE_FORMAT "rank-%05d.safetensors"
#define STC_FROZEN_FILE_PREFIX "frozen-"
#define STC_FROZEN_FILE_FORMAT STC_FROZEN_FILE_PREFIX "%05d.safetensors"

struct stc_saved {
    atomic_int users;
    stc_path path;
    stc_path attachments;
    stc_manifest manifest;
};

// Adds the options' attachments to a partial step and to its manifest, and writes that. The
// manifest must list the ranks' files as they are. It fails unless the step then opens, with all of
// its files.
STC_MUST_USE stc_status stc_finalize_step(const char *path, stc_manifest *manifest,
                                          const stc_save_options *options);

// How far opening a step checks it. Each includes those before it.
typedef enum stc_check_level {
    STC_CHECK_MANIFEST,
    STC_CHECK_SIZES,
    STC_CHECK_CONTENTS
} stc_check_level;

STC_MUST_USE stc_status stc_saved_load(const char *path, stc_group *world, stc_check_level level,
                                       stc_saved **out_saved);

// Holds a file against its entry in a manifest, to its size or to its contents.
STC_MUST_USE stc_status stc_saved_compare_file(const stc_reader *reader, const stc_saved_file *file,
                                               stc_check_level level);

// Keeps a step open until stc_saved_close has been called once more. It accepts NULL.
stc_saved *stc_saved_retain(const stc_saved *saved);

// What a replica is to start from, or NULL. Where fewer were saved, they take turns.
const stc_saved_parameter *stc_saved_lookup(const stc_saved *saved, const char *name, int replica);

// Opens the manifest's file `index`. The reader borrows `path`. A step may have more files than a
// process may hold open.
STC_MUST_USE stc_status stc_saved_open_file(const stc_saved *saved, int index, stc_path *path,
                                            stc_reader *out_reader);

// Reads a range of a state that was saved, and decodes weights that have a storage format. Several
// threads may call it at once.
STC_MUST_USE stc_status stc_saved_read(const stc_saved *saved, const stc_saved_parameter *parameter,
                                       stc_state state, stc_shard range, void *out_data);

// Likewise for several ranges, whose elements it gives one after another. What lies together in a
// file is read together, if the ranges are in order.
STC_MUST_USE stc_status stc_saved_read_ranges(const stc_saved *saved,
                                              const stc_saved_parameter *parameter, stc_state state,
                                              const stc_shard *ranges, int count, void *out_data);

// The step behind a source from stc_saved_bind, or NULL. Its weights can then be read in the same
// way.
const stc_saved *stc_saved_of_source(const stc_weight_source *source);
STC_MUST_USE stc_status stc_saved_read_weights(const stc_saved *saved,
                                               const stc_parameter_info *info,
                                               const stc_shard *ranges, int count, void *out_data);

// Fails unless `checksum` is that of an omitted parameter. `origin` says where it came from, as
// "the weight source".
STC_MUST_USE stc_status stc_saved_compare_omitted(const stc_saved *saved,
                                                  const stc_saved_parameter *parameter,
                                                  uint64_t checksum, const char *origin);

#endif
