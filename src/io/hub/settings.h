// The caller's options, completed from the environment as huggingface_hub reads it.
#ifndef STC_IO_HUB_SETTINGS_H
#define STC_IO_HUB_SETTINGS_H

#include <stagecoach/file.h>
#include <stagecoach/hub.h>

typedef struct stc_hub_settings {
    stc_path endpoint; // with no slash at its end
    stc_path cache;
    stc_path token; // empty for none
    bool offline;
    double answer_seconds; // the wait for a hub that the cache could stand in for
    double stall_seconds;
    double pause_seconds;
    const char *certificate_file, *certificate_folder; // NULL for libcurl's own

    stc_path name; // of the model, as the caller spelled it
    bool (*progress)(void *context, const stc_hub_progress *progress);
    void *context;
} stc_hub_settings;

STC_MUST_USE stc_status stc_hub_settings_read(const stc_hub_options *options,
                                              stc_hub_settings *out_settings);

// Tells the caller, and fails with STC_FAILED if the caller wants to stop.
STC_MUST_USE stc_status stc_hub_report(const stc_hub_settings *settings, stc_hub_progress progress);

// Sleeps, and reports ten times a second meanwhile.
STC_MUST_USE stc_status stc_hub_pause(const stc_hub_settings *settings, double seconds,
                                      stc_hub_progress progress);

#endif
