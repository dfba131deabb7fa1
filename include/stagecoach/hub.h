// Models by name from the Hugging Face hub, through the cache that the Python clients use.
//
// A file appears in the cache whole or not at all, and a download that was cut off goes on where it
// stopped. Any number of threads and processes, Python's too, may fill one cache at once.
#ifndef STAGECOACH_HUB_H
#define STAGECOACH_HUB_H

#include <stagecoach/status.h>

#include <stdbool.h>
#include <stdint.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_hub_activity {
    STC_HUB_ASKING,      // the hub has yet to say what the file is
    STC_HUB_WAITING,     // another process is downloading the file
    STC_HUB_DOWNLOADING, // `bytes` of the file's `size` are here
    STC_HUB_RETRYING,    // an attempt failed with `cause`, and another follows
    STC_HUB_DOWNLOADED,  // once for each file that was not in the cache
    STC_HUB_UNREACHABLE, // the hub failed with `cause`, so what the cache has is used
} stc_hub_activity;

typedef struct stc_hub_progress {
    stc_hub_activity activity;
    const char *file; // as "model.safetensors"
    int64_t bytes;
    int64_t size;      // -1 if the hub has not said
    const char *cause; // NULL unless the activity has one
    const char *name;  // of the model, as it was opened; an adapter's base has its own
} stc_hub_progress;

// What is zero comes from the environment, as it does for the Python clients.
typedef struct stc_hub_options {
    const char *endpoint; // HF_ENDPOINT
    const char *cache;    // HF_HUB_CACHE, or hub/ in HF_HOME
    const char *token;    // HF_TOKEN, or the file that `hf auth login` writes; "" for none
    bool offline;         // HF_HUB_OFFLINE
    double stall_seconds; // of silence, which fail an attempt; HF_HUB_DOWNLOAD_TIMEOUT, or 30
    double pause_seconds; // before the first retry, doubling after it; 1

    // Called on the caller's thread, from one to some ten times a second while there is work.
    // Giving false stops the work with STC_FAILED, and keeps what has arrived for the next time.
    bool (*progress)(void *context, const stc_hub_progress *progress);
    void *context;

    // What another process of the job has found the name's revision to stand for. The hub is then
    // asked only about files that the cache knows nothing of.
    const char *commit;
} stc_hub_options;

// Whether `name` has the form "owner/name", "owner/name@revision" or "name@revision", or is one of
// the models that the hub knows with no owner, as "gpt2". It must not be a path: neither it nor its
// owner is a file or a folder here, and it does not end in ".json".
bool stc_hub_is_name(const char *name);

// One commit of one model. One thread at a time may use it.
typedef struct stc_hub_snapshot stc_hub_snapshot;

// Finds the commit that a name stands for: the hub's answer, or the cache's when offline or when
// the hub cannot be reached. It borrows the strings of `options`, which may be NULL.
STC_MUST_USE stc_status stc_hub_open(const char *name, const stc_hub_options *options,
                                     stc_hub_snapshot **out_snapshot);
void stc_hub_close(stc_hub_snapshot *snapshot);

// A Hugging Face folder in the cache, which holds what has been fetched. Its name is the commit.
const char *stc_hub_folder(const stc_hub_snapshot *snapshot);

typedef enum stc_hub_part {
    STC_HUB_CONFIG = 1, // config.json; adapter_config.json, if it has that and no model's weights
    STC_HUB_TOKENIZER = 2, // what it has of a tokenizer, a chat template and generation settings
    STC_HUB_WEIGHTS = 4,   // model.safetensors, its index and parts, or an adapter; any licence
    STC_HUB_EVERYTHING = 7,
} stc_hub_part;

// Brings a sum of parts into the folder, unless they are there.
STC_MUST_USE stc_status stc_hub_fetch(stc_hub_snapshot *snapshot, int parts);

STC_END_DECLARATIONS

#endif
