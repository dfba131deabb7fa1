// Whether the disk has the space for what a run is going to write.
#include "run/run.h"

#include "base/folder.h"
#include "base/path.h"
#include "run/folder/checkpoints.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

typedef struct disk {
    dev_t device;
    double free_bytes; // infinite if the file system does not say
} disk;

static disk disk_of(const char *path) {
    stc_path nearest = stc_path_nearest(path);
    struct stat place = {0};
    struct statvfs space;
    bool known = stat(nearest.text, &place) == 0 && statvfs(nearest.text, &space) == 0;
    return (disk){place.st_dev, known && space.f_blocks
                                    ? (double)space.f_bavail * (double)space.f_frsize
                                    : INFINITY};
}

// No call tells, so it is tried.
static bool has_hard_links(const char *path) {
    stc_path file, link;
    stc_status status = stc_path_join(stc_path_nearest(path).text, ".step-XXXXXX", &file);
    int descriptor = status ? -1 : mkostemp(file.text, O_CLOEXEC);
    bool has_links = false;
    if (descriptor >= 0) {
        close(descriptor);
        status = stc_path_format(&link, "%s.link", file.text);
        if (!status)
            status = stc_file_link(file.text, link.text);
        has_links = !status;
        if (has_links)
            stc_status_free(stc_file_remove(link.text));
        stc_status_free(stc_file_remove(file.text));
    }
    stc_status_free(status);
    return has_links;
}

typedef struct disk_usage {
    double step_bytes, model_bytes;
    double frozen_bytes; // that the first save adds, and later ones share
    double free_slots;   // the steps that may be added before one is removed
} disk_usage;

// An old step goes only once the new one is whole, and model/ comes after the last has gone.
static double peak_bytes(disk_usage usage, double saves) {
    return fmin(saves, 1) * usage.frozen_bytes +
           fmax(fmin(saves, usage.free_slots + 1) * usage.step_bytes,
                fmin(saves, usage.free_slots) * usage.step_bytes + usage.model_bytes);
}

static double certain_saves(const stc_loop_options *loop, int64_t steps_taken) {
    int64_t every = loop->save_every.steps;
    if (loop->no_checkpoints || steps_taken == loop->steps)
        return 0;
    int64_t on_the_way = every ? (loop->steps - 1) / every - steps_taken / every : 0;
    return (double)(on_the_way + 1);
}

static double bytes_of_model(const stc_run *run) {
    if (run->loop.model_bytes)
        return (double)run->loop.model_bytes;
    const stc_model *model = stc_trainer_model(run->trainer);
    double elements = 0;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        elements += info->options.transient ? 0 : (double)stc_type_elements(info->type);
    }
    return elements * sizeof(float);
}

static stc_short_text format_size(double bytes) {
    return stc_format_bytes((int64_t)fmin(bytes, 9e18));
}

static stc_status refuse(const stc_run *run, const char *folder, double needed, disk full,
                         const char *for_what) {
    return stc_fail(STC_INVALID,
                    "the disk of %s has %s free, but the run needs %s for %s; make room, or "
                    "choose another %s",
                    folder, format_size(full.free_bytes).text, format_size(needed).text, for_what,
                    run->options.wording.folder);
}

stc_status stc_check_disk_space(const stc_run *run) {
    const stc_loop_options *loop = &run->loop;
    int64_t steps_taken = stc_last_step(run);
    const char *folder = run->options.folder ? run->options.folder : STC_RUNS_FOLDER;
    stc_path checkpoints;
    STC_TRY(stc_path_join(folder, STC_CHECKPOINTS_NAME, &checkpoints));
    disk for_model = disk_of(folder), for_steps = disk_of(checkpoints.text);
    double model_bytes = bytes_of_model(run);
    if (model_bytes > for_model.free_bytes)
        return refuse(run, folder, model_bytes, for_model, "its model");

    int64_t held = steps_taken ? stc_checkpoints_count(checkpoints.text, false) : 0;
    int64_t shared = loop->no_checkpoints ? 0 : stc_trainer_shared_bytes(run->trainer);
    if (shared && !has_hard_links(checkpoints.text))
        shared = 0;
    disk_usage usage = {.step_bytes = (double)(stc_trainer_saved_bytes(run->trainer) - shared) +
                                      (double)loop->attachment_bytes,
                        .frozen_bytes = held ? 0 : (double)shared,
                        .model_bytes = for_steps.device == for_model.device ? model_bytes : 0,
                        .free_slots = fmax(0, (double)(loop->keep - held))};
    double saves = certain_saves(loop, steps_taken);
    char steps[160];
    snprintf(steps, sizeof steps, "%ssaved steps of %.20s each, with %.40s %d",
             shared ? "its frozen weights and " : "", format_size(usage.step_bytes).text,
             run->options.wording.keep, loop->keep);
    if (peak_bytes(usage, saves) > for_steps.free_bytes)
        return refuse(run, checkpoints.text, peak_bytes(usage, saves), for_steps, steps);

    // The best step outlives `keep`, and only saves at a count of steps have been counted.
    usage.free_slots +=
        stc_interval_follows_steps(loop->eval_every) || loop->eval_every.seconds > 0;
    usage.frozen_bytes = (double)shared; // a resumed run may have to write them once more
    bool may_save_more = !loop->save_every.steps || loop->export_best;
    double most = peak_bytes(usage, saves > 0 && may_save_more ? INFINITY : saves);
    if (most > for_steps.free_bytes)
        stc_run_warn(&run->options,
                     "the disk of %s has %s free, but a long run will need %s for %s",
                     checkpoints.text, format_size(for_steps.free_bytes).text,
                     format_size(most).text, steps);
    return STC_OK;
}
