// What the command keeps in each saved step beside the trainer's state, as JSON: its options, what
// it read, and how far it has come. Later versions must read what this one writes.
#ifndef STC_CLI_NOTES_H
#define STC_CLI_NOTES_H

#include "fingerprint.h"
#include "metrics.h"
#include "options.h"

// Zero is none.
typedef struct run_notes {
    json_t *root;
    const char *directory; // where the command ran
    const char *chat_date; // NULL if its chats have none
    fingerprints fingerprints;
    run_totals totals;
} run_notes;

// The text, for the caller to free. NULL if JSON cannot hold one of the totals.
char *notes_compose(const settings *s, fingerprints prints, const char *chat_date,
                    const run_totals *totals);

// Refuses a step that some other program saved through the library.
STC_MUST_USE stc_status notes_read(const stc_saved *saved, run_notes *out_notes);
void notes_release(run_notes *notes);

// An option's resolved value, as value_as_json gave it. NULL if that version did not have it.
json_t *notes_value(const run_notes *notes, const option *of);

bool notes_say_given(const run_notes *notes, const option *of);

// Whether an option now has another value than the notes have.
bool notes_differ(const run_notes *notes, const option *of, const settings *s);

#endif
