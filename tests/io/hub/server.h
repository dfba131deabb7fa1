// A hub of the test's own, on loopback, with one model: "owner/model". Like the real one, it
// redirects "gpt2" to that, and safetensors files to a storage server, here on another port.
#ifndef STC_TESTS_IO_HUB_SERVER_H
#define STC_TESTS_IO_HUB_SERVER_H

#include "io/scratch.h"

#include <stagecoach/hub.h>

#define FIRST_COMMIT "1111111111111111111111111111111111111111"
#define SECOND_COMMIT "2222222222222222222222222222222222222222"
#define MODEL_CACHE "home/hub/models--owner--model"

// Declares a suite whose tests have a scratch folder and a hub, which serves the files in served/.
// HF_ENDPOINT names that hub, HF_HOME is home/, and no other variable of the hub or of a proxy is
// set. Nothing else can be reached: see network_guard.h.
#define HUB_SUITE(name) TestSuite(name, .init = hub_start, .fini = hub_stop, .timeout = 60)
void hub_start(void);
void hub_stop(void);

// Serves a small config.json and tokenizer.json, and WEIGHT_BYTES of noise as model.safetensors.
enum { WEIGHT_BYTES = 600000 };
void hub_serve_a_model(void);

// The hub offers only the commit that "main" stands for.
void hub_set_commit(const char *commit);

// A served file's etag, from coreutils.
const char *hub_etag(const char *file);

typedef enum hub_mischief {
    HUB_ANSWER,       // with `status` and `headers`, and nothing of its own
    HUB_CUT,          // closes the connection after `bytes` of the body
    HUB_CUT_QUIETLY,  // the same, having announced no length
    HUB_STALL,        // falls silent after `bytes` of the body, or at once for a HEAD
    HUB_IGNORE_RANGE, // sends the whole file
    HUB_WRONG_RANGE,  // sends a range that starts a byte late
    HUB_SHORTEN,      // announces and sends only `bytes`
    HUB_LENGTHEN,     // announces no length, and sends a byte too many
    HUB_CORRUPT,      // changes a byte
} hub_mischief;

typedef struct hub_fault {
    const char *request; // a glob over lines of the log, as "GET storage *"
    int times;           // 0 for always
    hub_mischief mischief;
    int bytes;
    int status;
    const char *headers; // each ended by CRLF
} hub_fault;

// Of the faults that match a request, the earliest applies.
void hub_misbehave(hub_fault fault);
void hub_behave(void);

// How many lines of the log match a glob. A line is as "GET hub config.json from 0 token=none".
int hub_count(const char *request);
void hub_clear_log(void);

// As "http://127.0.0.1:1234".
const char *hub_address(void);
const char *hub_storage_address(void);

void hub_block_the_storage(void);

// Opens a name and fetches everything, with short pauses unless `options` give some. `out_folder`
// may be NULL.
stc_status hub_fetch(const char *name, stc_hub_options options, stc_path *out_folder);

// Fetches owner/model on so many threads, each of which must succeed.
void hub_must_fetch_at_once(int count);

// The unfinished downloads in the model's cache.
int hub_count_partial_blobs(void);

// Whether the first commit's snapshot has a file, with the bytes that are served.
bool hub_cached(const char *file);

#endif
