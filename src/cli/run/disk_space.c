#include "cli/run/disk_space.h"

#include "cli/output/console.h"
#include "cli/output/number_format.h"
#include "cli/output/paths.h"
#include "cli/report/plan_output.h"
#include "cli/run/checkpoints.h"

#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

typedef struct disk {
    dev_t device;
    double free_bytes; // infinite if the file system does not say
} disk;

static disk disk_of(const char *path) {
    stc_path nearest = path_nearest(path);
    struct stat place = {0};
    struct statvfs room;
    bool known = stat(nearest.text, &place) == 0 && statvfs(nearest.text, &room) == 0;
    return (disk){place.st_dev, known && room.f_blocks
                                    ? (double)room.f_bavail * (double)room.f_frsize
                                    : INFINITY};
}

typedef struct load {
    double step_bytes, model_bytes;
    double vacancies; // the steps that may be added before one is removed
} load;

// An old step goes only once the new one is whole, and model/ comes after the last has gone.
static double peak_bytes(load l, double saves) {
    return fmax(fmin(saves, l.vacancies + 1) * l.step_bytes,
                fmin(saves, l.vacancies) * l.step_bytes + l.model_bytes);
}

static double certain_saves(const settings *s, int64_t steps_taken) {
    int64_t every = s->save_every.steps;
    if (!settings_save_steps(s) || steps_taken == s->steps)
        return 0;
    int64_t on_the_way = every ? (s->steps - 1) / every - steps_taken / every : 0;
    return (double)(on_the_way + 1);
}

static short_text format_size(double bytes) {
    return format_bytes((int64_t)fmin(bytes, 9e18));
}

static stc_status refuse(const char *folder, double needed, disk room, const char *for_what) {
    return stc_fail(STC_INVALID,
                    "the disk of %s has %s free, but the run needs %s for %s; make room, or "
                    "choose another --out",
                    folder, format_size(room.free_bytes).text, format_size(needed).text, for_what);
}

stc_status disk_space_check(const engine *e, const settings *s, int64_t steps_taken) {
    const char *folder = s->out ? s->out : "runs";
    stc_path checkpoints;
    STC_TRY(stc_path_join(folder, CHECKPOINTS_NAME, &checkpoints));
    disk for_model = disk_of(folder), for_steps = disk_of(checkpoints.text);
    double model_bytes = (double)plan_output_model_bytes(e, s);
    if (model_bytes > for_model.free_bytes)
        return refuse(folder, model_bytes, for_model, "its model");

    int64_t held = steps_taken ? checkpoints_count(checkpoints.text, false) : 0;
    load l = {.step_bytes = (double)stc_trainer_saved_bytes(e->trainer) +
                            (double)e->language_model.extra_elements * sizeof(float),
              .model_bytes = for_steps.device == for_model.device ? model_bytes : 0,
              .vacancies = fmax(0, (double)(s->keep - held))};
    double saves = certain_saves(s, steps_taken);
    short_text steps;
    snprintf(steps.text, sizeof steps.text, "saved steps of %.20s each, with --keep %" PRId64,
             format_size(l.step_bytes).text, s->keep);
    if (peak_bytes(l, saves) > for_steps.free_bytes)
        return refuse(checkpoints.text, peak_bytes(l, saves), for_steps, steps.text);

    // The best step outlives --keep, and saves by the clock cannot be counted beforehand.
    l.vacancies += GIVEN(s, eval_every);
    double most = peak_bytes(l, saves > 0 && s->save_every.seconds > 0 ? INFINITY : saves);
    if (most > for_steps.free_bytes)
        console_warn("the disk of %s has %s free, but a long run will need %s for %s",
                     checkpoints.text, format_size(for_steps.free_bytes).text,
                     format_size(most).text, steps.text);
    return STC_OK;
}
