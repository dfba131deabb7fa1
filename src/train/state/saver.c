// Saving a step. The ranks' threads only copy. All that touches the disk runs on a helper thread,
// and all that needs the other ranks on the caller's, between steps:
//
//     caller   begin ─ fetch ─┬───── steps ─────┬─ gather the checksums ─┬─ steps ─┬─ end
//     helper                  └───── write ─────┘                        └ publish ┘
//
// Without a world the helper goes straight on from writing to publishing.
#include "train/state/save_plan.h"

#include <stagecoach/consensus.h>
#include <stagecoach/saved.h>

#include "base/integer.h"
#include "base/memory.h"
#include "io/saved/directory.h"
#include "io/saved/step.h"
#include "io/text/utf8.h"
#include "train/trainer.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

// What rank 0 must learn of each rank's file.
typedef struct receipt {
    int64_t header_bytes;
    uint64_t checksum;
} receipt;

typedef stc_status task(void *saving);

typedef struct stc_saver {
    stc_group *world; // or NULL
    bool leads;
    stc_save_options options;
    stc_partial_step draft;
    stc_manifest manifest;
    receipt *receipts; // by rank
    enum { WRITING, PUBLISHING, ENDED } stage;
    stc_status outcome; // once it has ended, and until it has been given
    bool stranded;      // a rank may have been abandoned while it was fetching

    task *task;
    pthread_t helper;
    bool has_helper;
    atomic_bool task_done;
    stc_status task_status;

    int file_count;
    stc_rank_file files[]; // of this process's ranks
} stc_saver;

static const char activity[] = "the saving of a step";

// ---- The helper's tasks ----

static stc_status begin_draft(void *context) {
    return stc_partial_step_begin(&((stc_saver *)context)->draft);
}

static stc_status write_windows(void *context) {
    stc_saver *s = context;
    STC_REQUIRE(s->leads || stc_path_look(s->draft.path.text) == STC_PATH_FOLDER,
                "this rank cannot see %s, which rank 0 has made; use a folder that all ranks share",
                s->draft.path.text);
    for (stc_rank_file *file = s->files; file < s->files + s->file_count; file++) {
        stc_path path;
        if (!file->window)
            continue;
        STC_TRY(stc_path_join(s->draft.path.text, s->manifest.files.items[file->rank].name, &path));
        STC_TRY(stc_rank_file_write(file, path.text));
        s->receipts[file->rank] = (receipt){file->header.bytes, file->checksum};
    }
    return STC_OK;
}

static stc_status publish(void *context) {
    stc_saver *s = context;
    for (int rank = 0; rank < s->manifest.files.count; rank++) {
        stc_saved_file *file = &s->manifest.files.items[rank];
        file->header_bytes = s->receipts[rank].header_bytes;
        file->bytes += file->header_bytes;
        file->checksum = s->receipts[rank].checksum;
    }
    stc_status status = stc_finalize_step(s->draft.path.text, &s->manifest, &s->options);
    if (!status)
        status = stc_partial_step_publish(&s->draft, s->options.keep);
    stc_partial_step_end(&s->draft);
    return status;
}

static stc_status write_rest(void *context) {
    stc_saver *s = context;
    stc_status status = write_windows(s);
    if (s->world)
        return status;
    if (!status)
        return publish(s);
    stc_partial_step_end(&s->draft); // the disk may be full, and the caller may not ask for hours
    return status;
}

static void *run_task(void *context) {
    stc_saver *s = context;
    s->task_status = s->task(s);
    atomic_store(&s->task_done, true);
    return NULL;
}

// With no thread to be had, the task is done at once.
static void start_task(stc_saver *s, task *work) {
    s->task = work;
    atomic_store(&s->task_done, !work);
    s->has_helper = work && pthread_create(&s->helper, NULL, run_task, s) == 0;
    if (work && !s->has_helper)
        run_task(s);
}

static stc_status join_task(void *context) {
    stc_saver *s = context;
    if (s->has_helper)
        pthread_join(s->helper, NULL);
    stc_status status = s->task_status;
    s->task_status = STC_OK;
    s->has_helper = false;
    return status;
}

// ---- From stage to stage ----

static void close_files(stc_saver *s) {
    for (int index = 0; index < s->file_count; index++)
        stc_rank_file_close(&s->files[index]);
}

static void end(stc_saver *s, stc_status status) {
    stc_keep_first(&status, join_task(s));
    if (!s->stranded)
        close_files(s);
    stc_partial_step_end(&s->draft);
    s->stage = ENDED;
    s->outcome = stc_status_wrap(status, "saving step %" PRId64, s->draft.step);
}

static void finish_stage(stc_saver *s) {
    stc_status status = stc_group_run_patiently(s->world, activity, join_task, s);
    bool goes_on = !status && s->world && s->stage == WRITING;
    if (goes_on)
        status = stc_group_gather_bytes(s->world, activity, s->receipts, sizeof(receipt));
    if (status || !goes_on) {
        end(s, status);
        return;
    }
    s->stage = PUBLISHING;
    start_task(s, s->leads ? publish : NULL);
}

void stc_advance_save(stc_trainer *trainer) {
    stc_saver *s = trainer->saving;
    if (!s || !s->world || s->stage == ENDED)
        return;
    int64_t busy = !atomic_load(&s->task_done);
    stc_status status = stc_group_maximum(s->world, activity, &busy);
    if (status)
        end(s, status);
    else if (!busy)
        finish_stage(s);
}

bool stc_trainer_is_saving(const stc_trainer *trainer) {
    const stc_saver *s = trainer->saving;
    return s && s->stage != ENDED && (s->world || !atomic_load(&s->task_done));
}

stc_status stc_trainer_finish_save(stc_trainer *trainer) {
    stc_saver *s = trainer->saving;
    if (!s)
        return STC_OK;
    while (s->stage != ENDED)
        finish_stage(s);
    stc_status outcome = s->outcome;
    s->outcome = STC_OK;
    return outcome;
}

void stc_drop_save(stc_trainer *trainer) {
    if (trainer->saving && trainer->saving->stage != ENDED)
        end(trainer->saving, STC_OK);
    stc_status_free(stc_trainer_finish_save(trainer));
}

void stc_free_save(stc_trainer *trainer) {
    stc_saver *s = trainer->saving;
    if (!s)
        return;
    close_files(s);
    stc_heap_clear(&s->manifest.heap);
    stc_free(s);
    trainer->saving = NULL;
}

// ---- The start ----

static stc_status lay_out(const stc_trainer *trainer, stc_saver *s, const char *folder,
                          int64_t attempt) {
    stc_heap *heap = &s->manifest.heap;
    STC_TRY(stc_partial_step_name(folder, trainer->step.number - 1, attempt, &s->draft));
    s->manifest.notes = stc_heap_string(heap, s->options.notes ? s->options.notes : "");
    s->receipts = STC_NEW(heap, receipt, stc_all_ranks(trainer));
    for (int index = 0; index < s->file_count; index++)
        s->files[index].rank = s->world ? s->world->rank : index;
    STC_TRY(stc_plan_save(trainer, &s->manifest, s->files, s->file_count));
    for (int index = 0; index < s->file_count; index++)
        STC_TRY(stc_rank_file_lay_out(&s->files[index], heap));
    return STC_OK;
}

static stc_status prepare(stc_trainer *trainer, const char *folder, const stc_save_options *options,
                          int64_t attempt) {
    STC_REQUIRE(!trainer->step.announced,
                "step %" PRId64 " has begun; call stc_trainer_update before saving",
                trainer->step.number);
    STC_REQUIRE(options->keep >= 0, "keep is %d; give a count of steps, or 0 to keep all",
                options->keep);
    int64_t length = options->notes ? (int64_t)strlen(options->notes) : 0;
    STC_REQUIRE(stc_utf8_valid_size(options->notes, length) == length,
                "a step's notes must be UTF-8");
    int count = trainer->options.world ? 1 : stc_all_ranks(trainer);
    stc_saver *s = stc_allocate(1, sizeof *s + (size_t)count * sizeof *s->files);
    if (!s)
        return stc_out_of_memory();
    trainer->saving = s;
    s->world = trainer->options.world;
    s->leads = stc_leads(trainer);
    s->options = *options;
    s->file_count = count;
    return lay_out(trainer, s, folder, attempt);
}

// The copy counts twice, to leave room for all that the plan knows nothing of.
static bool has_room_for_snapshot(const stc_trainer *trainer, const stc_manifest *manifest) {
    const stc_trainer_options *options = &trainer->options;
    for (int rank = 0; rank < options->ranks; rank++) {
        int64_t largest = 0;
        for (int replica = 0; replica < options->replicas; replica++)
            largest =
                stc_max(largest, manifest->files.items[rank * options->replicas + replica].bytes);
        stc_demand *demand = &trainer->demands[rank];
        *demand = stc_demand_of(&trainer->needs[rank]);
        *(trainer->hardware.backend->accelerator ? &demand->host : &demand->device) +=
            2 * (double)largest;
    }
    return stc_find_shortfall(&trainer->hardware, trainer->demands, options->ranks,
                              options->replicas)
               .kind == STC_FITS;
}

// Gives whether any rank says so.
static stc_status vote(const stc_saver *s, bool *yes) {
    int64_t any = *yes;
    if (s->world)
        STC_TRY(stc_group_maximum(s->world, activity, &any));
    *yes = any;
    return STC_OK;
}

static stc_status fetch_own(stc_executor *executor, void *context) {
    stc_saver *s = context;
    return stc_rank_file_fetch(&s->files[executor->rank - s->files[0].rank], executor);
}

static stc_status fetch(stc_trainer *trainer, stc_saver *s) {
    stc_status status = stc_workers_run(trainer->workers, fetch_own, s);
    s->stranded = status != STC_OK;
    return status;
}

// One file after another, since a process may have more ranks than it can hold files open.
static stc_status stream(stc_trainer *trainer, stc_saver *s) {
    for (stc_rank_file *file = s->files; file < s->files + s->file_count; file++) {
        STC_TRY(stc_share_status(
            trainer, stc_rank_file_open_window(file, false) ? STC_OK : stc_out_of_memory()));
        for (bool unfinished = true; unfinished;) {
            STC_TRY(fetch(trainer, s));
            STC_TRY(stc_group_run_patiently(s->world, activity, write_windows, s));
            unfinished = file->written < file->bytes;
            STC_TRY(vote(s, &unfinished));
        }
    }
    return STC_OK;
}

static stc_status copy_state(stc_trainer *trainer, stc_saver *s, bool *out_waits) {
    STC_TRY(stc_group_run_patiently(s->world, activity, s->leads ? begin_draft : NULL, s));
    *out_waits = !s->options.in_background || !has_room_for_snapshot(trainer, &s->manifest);
    for (int index = 0; !*out_waits && index < s->file_count; index++)
        *out_waits = !stc_rank_file_open_window(&s->files[index], true);
    STC_TRY(vote(s, out_waits));
    if (!*out_waits)
        return fetch(trainer, s);
    close_files(s);
    return stream(trainer, s);
}

static stc_status draw_handle(stc_group *world, int64_t *out_handle) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *out_handle = now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
    return world ? stc_group_maximum(world, activity, out_handle) : STC_OK;
}

stc_status stc_trainer_save(stc_trainer *trainer, const char *folder,
                            const stc_save_options *options) {
    STC_TRY(stc_trainer_finish_save(trainer));
    STC_TRY(stc_workers_status(trainer->workers));
    stc_free_save(trainer);
    int64_t attempt = 0;
    STC_TRY(draw_handle(trainer->options.world, &attempt));
    stc_status status = stc_share_status(
        trainer, prepare(trainer, folder, options ? options : &(stc_save_options){0}, attempt));
    stc_saver *s = trainer->saving;
    if (!s)
        return status;
    bool waits = true;
    if (!status)
        status = copy_state(trainer, s, &waits);
    if (status)
        end(s, status);
    else
        start_task(s, write_rest);
    return status || waits ? stc_trainer_finish_save(trainer) : STC_OK;
}
