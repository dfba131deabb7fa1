// What the command keeps in each saved step beside the run's own metadata, as JSON: its options,
// what it read, and its place in the data. Later versions must read what this one writes.
#ifndef STC_CLI_COMMANDS_TRAIN_CHECKPOINT_METADATA_H
#define STC_CLI_COMMANDS_TRAIN_CHECKPOINT_METADATA_H

#include "cli/inputs/fingerprint.h"
#include "cli/options/options.h"

// What the run's config.yaml is made of.
typedef struct run_config {
    json_t *options;       // those that any start was given, as they were asked for
    int64_t changed_after; // the last step after which a start changed the result; 0 for none
} run_config;

// Zero is none.
typedef struct checkpoint_metadata {
    json_t *root;
    const char *directory; // where the command ran
    const char *chat_date; // NULL if its chats have none
    run_config config;
    fingerprints fingerprints;
    int64_t rows;    // that have been taken, and so the place in the data of the next
    int64_t end_row; // where --epochs ends the run; 0 if --steps does
} checkpoint_metadata;

// With the options as they are now, and the working directory.
json_t *metadata_as_json(const settings *s, const checkpoint_metadata *metadata);

// Refuses a step that some other program saved through the library.
STC_MUST_USE stc_status metadata_read(const stc_saved *saved, checkpoint_metadata *out_metadata);
void metadata_release(checkpoint_metadata *metadata);

// An option's resolved value, as value_as_json gave it. NULL if that version did not have it.
json_t *metadata_value(const checkpoint_metadata *metadata, const option *of);

bool metadata_say_given(const checkpoint_metadata *metadata, const option *of);

// Whether an option now has another value than it had then.
bool metadata_differ(const checkpoint_metadata *metadata, const option *of, const settings *s);

#endif
