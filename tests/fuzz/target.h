// What a fuzz target is, and what it may use. It runs in an empty folder of its own, under
// libFuzzer or under replay_test.c, so it uses neither of them. A broken invariant aborts.
#ifndef TESTS_FUZZ_TARGET_H
#define TESTS_FUZZ_TARGET_H

#include <stagecoach/stagecoach.h>

#include <string.h>

typedef struct bytes {
    const char *data;
    size_t size;
} bytes;

// An input has parts, such as one for each file, with this between them.
#define NEXT_PART "\n~~~\n"

enum { MOST_PARTS = 8, MOST_INPUT_BYTES = 16 << 10 };

// The parts beyond `count` are empty.
typedef struct input {
    bytes parts[MOST_PARTS];
    int count;
} input;

typedef struct target {
    const char *name;
    const char *words; // that the format has and the seeds may lack, with spaces between them

    // Makes what `run` needs, and calls add_seed with inputs that `run` accepts.
    void (*prepare)(void);

    // Gives whether the input was accepted, and so put to use.
    bool (*run)(const input *in);
} target;

extern const target adapter_target, cache_target, charsmap_target, config_target, data_target,
    manifest_target, records_target, safetensors_target, schedule_target, template_target,
    tokenizer_target, trace_target, yaml_target;

// ---- For the drivers ----

// NULL if there is none.
const target *target_named(const char *name);

// Gives the target's seeds, which last as long as the process.
const bytes *prepare_target(const target *t, int *out_count);
bool run_target(const target *t, bytes whole);

// ---- For the targets ----

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(call) require_ok((call), __FILE__, __LINE__)

_Noreturn void give_up(const char *file, int line, const char *why);
void require_ok(stc_status status, const char *file, int line);

// Takes the status of a call that was given the input. It may only succeed, or blame the input.
bool accepted(stc_status status);

void add_seed(const bytes *parts, int count);

#define ADD_SEED(...) add_seed((bytes[]){__VA_ARGS__}, STC_COUNT(((bytes[]){__VA_ARGS__})))

// Each lasts as long as the process, and has a zero after it, so they are for preparing.
bytes contents(const char *path);
bytes formatted_json(const char *format, ...) STC_PRINTF(1); // ' stands for "

bytes text_of(const char *text);
bool same_bytes(bytes one, bytes other);

void put_file(const char *path, bytes data);

// Likewise, but for an empty part there is no file.
void put_optional_file(const char *path, bytes data);

#endif
