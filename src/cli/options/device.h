// --device: the CPU, or which of the GPUs that this process may see.
#ifndef STC_CLI_OPTIONS_DEVICE_H
#define STC_CLI_OPTIONS_DEVICE_H

#include "cli/options/options.h"

// Reads "cpu", "cuda" or "cuda:0,1". It asks nothing of the machine.
STC_MUST_USE stc_status device_parse(const char *text, device_choice *out_choice);

// Resolves --device. Afterwards its count is 0 for the CPU, and otherwise every listed GPU exists.
STC_MUST_USE stc_status device_resolve(settings *s);

// As it would be typed.
typedef struct device_name {
    char text[8 + 4 * MOST_GPUS];
} device_name;

device_name device_format(const device_choice *choice);

#endif
