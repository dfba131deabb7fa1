#include "cli/options/device.h"

#include "cli/output/console.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char list_start[] = "cuda:";

static stc_status refuse_syntax(const char *text) {
    return stc_fail(STC_INVALID, "--device needs cpu, cuda, or some GPUs as cuda:0,1, not '%s'",
                    text);
}

static stc_status add_gpu(const char *text, long number, device_choice *choice) {
    if (number >= MOST_GPUS)
        return stc_fail(STC_INVALID, "--device %s: GPUs are numbered from 0 to at most %d", text,
                        MOST_GPUS - 1);
    for (int index = 0; index < choice->count; index++)
        if (choice->gpus[index] == number)
            return stc_fail(STC_INVALID, "--device %s lists GPU %ld twice; list each once", text,
                            number);
    choice->gpus[choice->count++] = (int)number;
    return STC_OK;
}

stc_status device_parse(const char *text, device_choice *out_choice) {
    *out_choice = (device_choice){.kind = strcmp(text, "cpu") == 0 ? STC_CPU : STC_CUDA};
    if (out_choice->kind == STC_CPU || strcmp(text, "cuda") == 0)
        return STC_OK;
    if (strncmp(text, list_start, strlen(list_start)) != 0)
        return refuse_syntax(text);
    out_choice->listed = true;
    for (const char *rest = text + strlen(list_start);;) {
        char *end = NULL;
        long number = strtol(rest, &end, 10);
        if (!isdigit((unsigned char)*rest) || (*end && *end != ','))
            return refuse_syntax(text);
        STC_TRY(add_gpu(text, number, out_choice));
        if (!*end)
            return STC_OK;
        rest = end + 1;
    }
}

device_name device_format(const device_choice *choice) {
    device_name name;
    char *end = stpcpy(name.text, choice->kind == STC_CPU ? "cpu" : "cuda");
    for (int index = 0; index < choice->count; index++)
        end += snprintf(end, (size_t)(name.text + sizeof name.text - end), "%c%d",
                        index ? ',' : ':', choice->gpus[index]);
    return name;
}

// The first of the variables by which a scheduler or a user hands out GPUs that is set, or NULL.
static const char *allotment(void) {
    static const char *const variables[] = {"CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS",
                                            "SLURM_JOB_GPUS"};
    for (int index = 0; index < STC_COUNT(variables); index++)
        if (getenv(variables[index]))
            return variables[index];
    return NULL;
}

// GPUs go by number or by UUID. Anything else, as "", "-1" or Slurm's "NoDevFiles", hides them all.
static bool names_a_gpu(const char *list) {
    return isdigit((unsigned char)*list) || strncmp(list, "GPU-", 4) == 0 ||
           strncmp(list, "MIG-", 4) == 0;
}

// Takes the reason why there is no GPU. A job that holds GPUs must not crawl along beside them.
static stc_status fall_back_on_the_cpu(stc_status cause) {
    const char *variable = allotment();
    const char *list = variable ? getenv(variable) : NULL;
    stc_status status = STC_OK;
    if (list && names_a_gpu(list))
        status = stc_fail(STC_INVALID,
                          "%s=%s gives this job a GPU, but %s; or add --device cpu to do without",
                          variable, list, stc_status_message(cause));
    else if (!list && stc_path_look("/dev/nvidia0") != STC_PATH_MISSING)
        console_warn("using the CPU, though this machine has a GPU: %s", stc_status_message(cause));
    stc_status_free(cause);
    return status;
}

stc_status device_resolve(settings *s) {
    device_choice *choice = &s->device;
    if (GIVEN(s, device) && choice->kind == STC_CPU)
        return STC_OK;
    int present = 0;
    stc_status why_none = stc_gpu_count(&present);
    if (why_none && !GIVEN(s, device))
        return fall_back_on_the_cpu(why_none);
    STC_TRY(stc_status_wrap(why_none, "--device %s", device_format(choice).text));
    for (int index = 0; index < choice->count; index++)
        if (choice->gpus[index] >= present)
            return stc_fail(STC_INVALID,
                            "--device %s: this process sees %s, numbered from 0; see 'stagecoach "
                            "devices'",
                            device_format(choice).text, stc_format_amount(present, "GPU").text);
    choice->kind = STC_CUDA;
    if (!choice->count)
        for (; choice->count < present && choice->count < MOST_GPUS; choice->count++)
            choice->gpus[choice->count] = choice->count;
    return STC_OK;
}
