// Small bases and their adapters, for tests in a COMMAND_SUITE.
#ifndef STC_TESTS_CLI_LORA_ADAPTERS_H
#define STC_TESTS_CLI_LORA_ADAPTERS_H

#include "cli/runs.h"

#define DATA "--data text.txt --batch-size 4 "
#define LORA "train --model base/model " DATA "--lora-rank 4 "

// A model of two blocks over bytes, in base/model. `changes` to its config may be "".
void put_base(const char *family, const char *changes);

// On text.txt.
double loss_of(const char *options);

// Sets a key of a JSON file to a value that is spelled as JSON.
void set_key(const char *path, const char *key, const char *json);

// The type of a tensor in a run's adapter, by its name after PEFT's prefix. It has no axes if there
// is no such tensor.
stc_type tensor_of(const char *run, const char *name);

#endif
