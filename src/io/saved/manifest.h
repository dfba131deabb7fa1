// A saved step's manifest: its few numbers, its files, and where in them each range of each
// parameter lies. docs/reference/checkpoint-format.md gives the format.
#ifndef STC_IO_SAVED_MANIFEST_H
#define STC_IO_SAVED_MANIFEST_H

#include <stagecoach/ext/optimizer.h>
#include <stagecoach/state.h>

#include "base/file.h"
#include "base/heap.h"
#include "fsdp/flat_parameter.h"
#include "io/json/json.h"
#include "model/mixed_precision.h"

#define STC_MANIFEST "manifest.json"

// A manifest's first line holds the checksum of all the others.
#define STC_CHECKSUM_LINE_FORMAT "{\"xxh3\":\"%016" PRIx64 "\",\n"

enum {
    STC_CHECKSUM_LINE_BYTES = 28,
    STC_SAVED_VERSION = 4,
    STC_MOST_MANIFEST_BYTES = STC_MOST_JSON_BYTES,
    STC_STATES = STC_FIRST_MOMENT + STC_MAX_OPTIMIZER_STATES,
};

typedef struct stc_saved_file {
    const char *name; // within the step's folder
    int64_t bytes;
    int64_t header_bytes; // what comes before its tensors
    uint64_t checksum;
} stc_saved_file;

typedef struct stc_saved_slice {
    int64_t first; // in the parameter, in the order in which it is saved
    int64_t count;
    int file;
    int64_t offset; // from the end of the file's header
} stc_saved_slice;

typedef STC_LIST(stc_saved_slice) stc_saved_slices;

// Tp ranks that take turns along a parameter each save what they have. It is then saved as all of
// the first one's runs, all of the second one's, and so on:
//
//     whole   a a b b c c d d        saved   a a c c b b d d        2 parts, in runs of 2
typedef struct stc_interleaving {
    int parts; // 0 for a parameter that is saved in its own order
    int64_t run;
} stc_interleaving;

// An ignored parameter has one of these for each replica, and any other has one.
typedef struct stc_saved_parameter {
    const char *name;
    int replica;
    stc_type type;
    int64_t updates;
    bool frozen;                // by stc_trainer_freeze
    stc_storage_format storage; // of its weights
    stc_interleaving interleaving;
    stc_saved_slices slices[STC_STATES]; // in order, and covering it; none if that was not saved

    // The rule that trains it, and its states in order. NULL is the step's own SGD or AdamW.
    const char *optimizer;
    const char *state_names[STC_MAX_OPTIMIZER_STATES];

    // The step has none of its weights, but only their stc_checksum_weights.
    bool omitted;
    uint64_t checksum;
} stc_saved_parameter;

// The dtype of a state's tensors in the files, and the bytes of so many of its elements there.
stc_dtype stc_saved_dtype(const stc_saved_parameter *parameter, stc_state state);
int64_t stc_saved_slice_bytes(const stc_saved_parameter *parameter, stc_state state, int64_t count);

typedef struct stc_saved_scalar {
    const char *name;
    double value;
} stc_saved_scalar;

// Zero is an empty one.
typedef struct stc_manifest {
    stc_heap heap;
    uint64_t checksum; // once it has been written or read
    int64_t step;
    const char *optimizer; // the name of the trainer's rule, or "none" if it cannot train
    double learning_rate;
    double loss_scale; // 0 unless it is dynamic
    int good_steps;
    int variant;
    const char *notes;
    STC_LIST(stc_saved_scalar) scalars;
    STC_LIST(stc_saved_file) files;
    STC_LIST(stc_saved_parameter) parameters; // once read, sorted by name and replica
} stc_manifest;

// The first version that can describe it, of those that are written.
int stc_manifest_version(const stc_manifest *manifest);

// "weights", or a name of its optimizer's. NULL for the gradient, which is never saved, and for a
// state that the optimizer lacks.
const char *stc_saved_state_name(const stc_saved_parameter *parameter, stc_state state);

STC_MUST_USE stc_status stc_manifest_write(stc_manifest *manifest, const char *path);

// One that is not as it was written fails with STC_DAMAGED, and one of a later version with
// STC_INVALID. Clear its heap even after a failure.
STC_MUST_USE stc_status stc_manifest_read(const stc_reader *file, stc_manifest *out_manifest);

#endif
