// What the command keeps in each saved step beside the trainer's state, as JSON: its options, what
// it read, and how far it has come. Later versions must read what this one writes.
#ifndef STC_CLI_COMMANDS_TRAIN_CHECKPOINT_METADATA_H
#define STC_CLI_COMMANDS_TRAIN_CHECKPOINT_METADATA_H

#include "cli/inputs/fingerprint.h"
#include "cli/options/options.h"
#include "cli/run/metrics.h"

// Zero is none.
typedef struct checkpoint_metadata {
    json_t *root;
    const char *directory; // where the command ran
    const char *chat_date; // NULL if its chats have none
    fingerprints fingerprints;
    run_totals totals;
} checkpoint_metadata;

// The text, for the caller to free. NULL if JSON cannot hold one of the totals.
char *metadata_compose(const settings *s, fingerprints prints, const char *chat_date,
                       const run_totals *totals);

// Refuses a step that some other program saved through the library.
STC_MUST_USE stc_status metadata_read(const stc_saved *saved, checkpoint_metadata *out_metadata);
void metadata_release(checkpoint_metadata *metadata);

// An option's resolved value, as value_as_json gave it. NULL if that version did not have it.
json_t *metadata_value(const checkpoint_metadata *metadata, const option *of);

bool metadata_say_given(const checkpoint_metadata *metadata, const option *of);

// Whether an option now has another value than it had then.
bool metadata_differ(const checkpoint_metadata *metadata, const option *of, const settings *s);

#endif
