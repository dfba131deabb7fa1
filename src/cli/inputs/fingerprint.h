// Digests of what a run was started on, by content, so that --resume can tell what has changed from
// what has only moved.
#ifndef STC_CLI_INPUTS_FINGERPRINT_H
#define STC_CLI_INPUTS_FINGERPRINT_H

#include <stagecoach/stagecoach.h>

#include <pthread.h>
#include <stdatomic.h>

typedef struct fingerprints {
    uint64_t model, data;
    int64_t data_tokens;
    int64_t data_since; // the first step that was trained on it, if earlier ones had other data

    // For data so large that `data` reads only a sample. Each is 0 otherwise.
    uint64_t data_times; // as time_digest in stc_dataset_facts
    uint64_t all_data;   // of every token, once that is known

    uint64_t val_data;
    int64_t val_since; // the first step that was scored on it, if earlier ones had other data

    uint64_t reference; // the model that the run started from, if its task compares with that
} fingerprints;

// A text_printer. It prints the whole config, and a digest of the start of each tensor that is to
// be loaded.
STC_MUST_USE stc_status fingerprint_describe_model(FILE *lines, const void *language_model);

// A digest of those lines.
STC_MUST_USE stc_status fingerprint_model(const stc_language_model *model, uint64_t *out_digest);

// The data's digest takes seconds, and a fresh run needs it only for its first save. So a thread
// works it out meanwhile. Zero is one that has nothing under way.
typedef struct data_digest {
    const stc_dataset *dataset; // while the thread runs
    bool reads_all;             // which may take hours
    pthread_t thread;
    atomic_bool must_stop;
    _Atomic uint64_t value; // 0 until it is known
    stc_status status;
} data_digest;

void fingerprint_begin_data(data_digest *digest, const stc_dataset *dataset, bool reads_all);

// Waits for the thread, and may be called again.
STC_MUST_USE stc_status fingerprint_await_data(data_digest *digest);

// Call it before the data set is closed.
void fingerprint_end_data(data_digest *digest);

#endif
