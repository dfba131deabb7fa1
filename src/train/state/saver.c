#include "train/state/saver.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/saved/directory.h"
#include "io/saved/step.h"
#include "io/text/utf8.h"
#include "train/consistency.h"
#include "train/state/save_plan.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

enum { FILES_OF_A_RANK = 2 };

// What rank 0 must learn of each file.
typedef struct file_summary {
    int64_t header_bytes;
    uint64_t checksum;
} file_summary;

typedef stc_status helper_task(void *saver);

struct stc_saver {
    stc_save_source source;
    stc_group *world; // or NULL
    bool has_rank_0;
    stc_save_options options;
    stc_partial_step partial;
    stc_manifest manifest;
    stc_saved *linked; // on rank 0, the step whose frozen files this one shares; or NULL
    bool is_damaged;   // on rank 0: those were, so the frozen weights are yet to be written
    int ranks;
    file_summary *summaries; // by rank, and then by the rank's files
    enum { WRITING, PUBLISHING, ENDED } phase;
    stc_status outcome;  // once it has ended, and until it has been given
    bool may_be_copying; // a rank may have been abandoned while it was fetching

    helper_task *task;
    pthread_t helper;
    bool has_helper;
    atomic_bool task_done;
    stc_status task_status;

    stc_own_files own;
    int file_count;
    stc_rank_file files[]; // those of `own`, and then their frozen files if those are written
};

static const char activity[] = "the saving of a step";

// ---- The helper's tasks ----

static stc_status begin_partial_step(void *context) {
    stc_saver *s = context;
    STC_TRY(stc_partial_step_begin(&s->partial));
    s->linked = stc_frozen_link(&s->source.state->frozen, &s->partial);
    return STC_OK;
}

static file_summary *summary_of(const stc_saver *s, int file) {
    return &s->summaries[file % s->ranks * FILES_OF_A_RANK + file / s->ranks];
}

static stc_status write_windows(void *context) {
    stc_saver *s = context;
    STC_REQUIRE(s->has_rank_0 || stc_path_look(s->partial.path.text) == STC_PATH_FOLDER,
                "this rank cannot see %s, which rank 0 has made; use a folder that all ranks share",
                s->partial.path.text);
    for (stc_rank_file *file = s->files; file < s->files + s->file_count; file++) {
        stc_path path;
        if (!file->window)
            continue;
        STC_TRY(
            stc_path_join(s->partial.path.text, s->manifest.files.items[file->number].name, &path));
        STC_TRY(stc_rank_file_write(file, path.text));
        *summary_of(s, file->number) = (file_summary){file->header.bytes, file->checksum};
    }
    return STC_OK;
}

static stc_status publish(void *context) {
    stc_saver *s = context;
    s->is_damaged = s->linked && !stc_verify_frozen_files(s->linked, &s->partial);
    if (s->is_damaged)
        return STC_OK;
    for (int number = 0; number < s->manifest.files.count; number++) {
        stc_saved_file *file = &s->manifest.files.items[number];
        file->header_bytes = summary_of(s, number)->header_bytes;
        file->bytes += file->header_bytes;
        file->checksum = summary_of(s, number)->checksum;
    }
    stc_status status = s->linked ? stc_add_frozen_files(&s->manifest, s->linked) : STC_OK;
    if (!status)
        status = stc_finalize_step(s->partial.path.text, &s->manifest, &s->options);
    if (!status)
        status = stc_partial_step_publish(&s->partial, s->options.keep);
    if (!status)
        s->source.state->frozen.last = stc_step_identity_of(&s->manifest);
    stc_partial_step_end(&s->partial);
    return status;
}

static stc_status write_rest(void *context) {
    stc_saver *s = context;
    stc_status status = write_windows(s);
    if (s->world)
        return status;
    if (!status)
        return publish(s);
    stc_partial_step_end(&s->partial); // the disk may be full, and the caller may not ask for hours
    return status;
}

static void *run_task(void *context) {
    stc_saver *s = context;
    s->task_status = s->task(s);
    atomic_store(&s->task_done, true);
    return NULL;
}

// With no thread to be had, the task is done at once.
static void start_task(stc_saver *s, helper_task *work) {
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

// ---- Copying, on the caller's thread ----

// Gives whether any rank says so.
static stc_status vote(const stc_saver *s, bool *yes) {
    return stc_group_any(s->world, activity, yes);
}

static stc_status fetch_own(stc_executor *executor, void *context) {
    stc_saver *s = context;
    for (int at = executor->rank - s->own.first_rank; at < s->file_count; at += s->own.ranks)
        STC_TRY(stc_rank_file_fetch(&s->files[at], executor));
    return STC_OK;
}

static stc_status fetch(stc_saver *s) {
    stc_status status = stc_worker_threads_run(s->source.workers, fetch_own, s);
    s->may_be_copying = status != STC_OK;
    return status;
}

// One file after another, since a process may have more ranks than it can hold files open.
static stc_status stream(stc_saver *s, int first_file) {
    for (stc_rank_file *file = s->files + first_file; file < s->files + s->file_count; file++) {
        STC_TRY(stc_group_settle(
            s->world, stc_rank_file_open_window(file, false) ? STC_OK : stc_out_of_memory()));
        for (bool unfinished = true; unfinished;) {
            STC_TRY(fetch(s));
            STC_TRY(stc_group_run_patiently(s->world, activity, write_windows, s));
            unfinished = file->written < file->bytes;
            STC_TRY(vote(s, &unfinished));
        }
    }
    return STC_OK;
}

static const stc_parameter_storage *storage_of(const stc_saver *s) {
    return &s->source.plan->placement.storage;
}

static stc_status plan_frozen_files(stc_saver *s) {
    stc_own_files frozen = s->own;
    frozen.items += s->own.ranks;
    s->file_count += s->own.ranks;
    return stc_plan_frozen_files(storage_of(s), s->source.state, &s->manifest, &frozen);
}

// Training has gone on since the save began, but has left the frozen weights as they were.
static stc_status replace_damaged_files(stc_saver *s) {
    stc_saved_close(s->linked);
    s->linked = NULL;
    bool written = s->source.state->frozen.written;
    STC_TRY(vote(s, &written));
    if (written)
        return stc_fail(STC_DAMAGED, "the frozen files of the step before are damaged, and the "
                                     "frozen weights have been changed since; save again");
    STC_TRY(stc_group_settle(s->world, plan_frozen_files(s)));
    return stream(s, s->own.ranks);
}

// ---- From phase to phase ----

static void close_files(stc_saver *s) {
    for (int index = 0; index < s->file_count; index++)
        stc_rank_file_close(&s->files[index]);
}

static void end(stc_saver *s, stc_status status) {
    stc_keep_first(&status, join_task(s));
    if (!s->may_be_copying)
        close_files(s);
    stc_partial_step_end(&s->partial);
    s->phase = ENDED;
    s->outcome = stc_status_wrap(status, "saving step %" PRId64, s->partial.step);
}

static stc_status start_next_phase(stc_saver *s, bool *out_started) {
    STC_TRY(stc_group_run_patiently(s->world, activity, join_task, s));
    if (s->world && s->phase == WRITING) {
        STC_TRY(stc_group_gather_bytes(s->world, activity, s->summaries,
                                       FILES_OF_A_RANK * sizeof(file_summary)));
        s->phase = PUBLISHING;
        start_task(s, s->has_rank_0 ? publish : NULL);
        *out_started = true;
        return STC_OK;
    }
    bool is_damaged = s->is_damaged;
    s->is_damaged = false;
    STC_TRY(vote(s, &is_damaged));
    if (!is_damaged)
        return STC_OK;
    STC_TRY(replace_damaged_files(s));
    s->phase = WRITING;
    start_task(s, write_rest);
    *out_started = true;
    return STC_OK;
}

static void finish_phase(stc_saver *s) {
    bool started = false;
    stc_status status = start_next_phase(s, &started);
    if (!started)
        end(s, status);
}

bool stc_saver_is_working(const stc_saver *saver) {
    return saver && saver->phase != ENDED && !atomic_load(&saver->task_done);
}

void stc_saver_poll(stc_saver *saver) {
    if (!saver || saver->phase == ENDED)
        return;
    int64_t busy = !atomic_load(&saver->task_done);
    stc_status status = stc_group_maximum(saver->world, activity, &busy);
    if (status)
        end(saver, status);
    else if (!busy)
        finish_phase(saver);
}

bool stc_saver_is_busy(const stc_saver *saver) {
    return saver && saver->phase != ENDED && (saver->world || !atomic_load(&saver->task_done));
}

stc_status stc_saver_finish(stc_saver *saver) {
    if (!saver)
        return STC_OK;
    while (saver->phase != ENDED)
        finish_phase(saver);
    stc_status outcome = saver->outcome;
    saver->outcome = STC_OK;
    return outcome;
}

void stc_saver_stop(stc_saver *saver) {
    if (saver && saver->world && saver->phase != ENDED)
        end(saver, STC_OK);
    stc_status_free(stc_saver_finish(saver));
}

void stc_saver_destroy(stc_saver *saver) {
    if (!saver)
        return;
    close_files(saver);
    stc_saved_close(saver->linked);
    stc_heap_clear(&saver->manifest.heap);
    stc_free(saver);
}

// ---- The start ----

static stc_status plan_files(stc_saver *s, bool is_linked) {
    stc_heap *heap = &s->manifest.heap;
    s->file_count = s->own.ranks;
    s->manifest.notes = stc_heap_string(heap, s->options.notes ? s->options.notes : "");
    s->summaries = STC_NEW(heap, file_summary, (int64_t)s->ranks * FILES_OF_A_RANK);
    STC_TRY(stc_plan_save(storage_of(s), s->source.state, &s->manifest, &s->own));
    bool has_frozen = stc_count_saved_bytes(storage_of(s), &s->source.state->frozen).shared;
    return has_frozen && !is_linked ? plan_frozen_files(s) : STC_OK;
}

static stc_status create(const stc_save_source *source, const char *folder,
                         const stc_save_options *options, int64_t attempt, stc_saver **out_saver) {
    STC_REQUIRE(options->keep >= 0, "keep is %d; give a count of steps, or 0 to keep all",
                options->keep);
    int64_t length = options->notes ? (int64_t)strlen(options->notes) : 0;
    STC_REQUIRE(stc_utf8_valid_size(options->notes, length) == length,
                "a step's notes must be UTF-8");
    stc_group *world = stc_worker_threads_world(source->workers);
    int ranks = stc_world_size(source->plan->layout.degrees), own = world ? 1 : ranks;
    stc_saver *s = *out_saver =
        stc_allocate(1, sizeof *s + (size_t)own * FILES_OF_A_RANK * sizeof *s->files);
    if (!s)
        return stc_out_of_memory();
    s->source = *source;
    s->world = world;
    s->has_rank_0 = stc_group_rank(world) == 0;
    s->options = *options;
    s->ranks = ranks;
    s->own = (stc_own_files){stc_worker_threads_first_rank(source->workers), own, s->files};
    return stc_partial_step_name(folder, source->state->step - 1, attempt, &s->partial);
}

// The copy counts twice, to leave room for all that the plan knows nothing of.
static bool snapshot_fits(stc_plan *plan, const stc_hardware *hardware,
                          const stc_manifest *manifest) {
    stc_mesh_sizes mesh = stc_mesh_sizes_of(plan->layout.degrees);
    int all = stc_mesh_rank_count(mesh);
    for (int rank = 0; rank < mesh.pp; rank++) {
        int64_t largest = 0;
        for (int own = stc_rank_at(mesh, (stc_coordinates){.pp = rank});
             stc_coordinates_of(mesh, own).pp == rank; own++) {
            int64_t bytes = 0;
            for (int at = own; at < manifest->files.count; at += all)
                bytes += manifest->files.items[at].bytes;
            largest = stc_max(largest, bytes);
        }
        stc_demand *demand = &plan->demands[rank];
        *demand = stc_plan_demand(plan, rank, NULL);
        *(hardware->backend->accelerator ? &demand->host : &demand->device) += 2 * (double)largest;
    }
    return stc_find_shortfall(hardware, plan->demands, mesh.pp, all / mesh.pp).kind == STC_FITS;
}

static stc_status begin(stc_saver *s) {
    STC_TRY(stc_frozen_share_writes(&s->source.state->frozen, s->world));
    STC_TRY(
        stc_group_run_patiently(s->world, activity, s->has_rank_0 ? begin_partial_step : NULL, s));
    bool is_linked = s->linked;
    STC_TRY(vote(s, &is_linked));
    return stc_group_settle(s->world, plan_files(s, is_linked));
}

static stc_status copy_state(stc_saver *s, bool *out_waits) {
    STC_TRY(begin(s));
    *out_waits = !s->options.in_background ||
                 !snapshot_fits(s->source.plan, s->source.hardware, &s->manifest);
    for (int index = 0; !*out_waits && index < s->file_count; index++)
        *out_waits = !stc_rank_file_open_window(&s->files[index], true);
    STC_TRY(vote(s, out_waits));
    if (!*out_waits)
        return fetch(s);
    close_files(s);
    return stream(s, 0);
}

static stc_status choose_attempt_id(stc_group *world, int64_t *out_attempt) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *out_attempt = now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
    return stc_group_maximum(world, activity, out_attempt);
}

stc_status stc_saver_start(const stc_save_source *source, const char *folder,
                           const stc_save_options *options, stc_saver **out_saver) {
    stc_group *world = stc_worker_threads_world(source->workers);
    int64_t attempt = 0;
    *out_saver = NULL;
    STC_TRY(choose_attempt_id(world, &attempt));
    stc_status status =
        stc_group_settle(world, create(source, folder, options, attempt, out_saver));
    stc_saver *s = *out_saver;
    if (!s)
        return status;
    bool waits = true;
    if (!status)
        status = copy_state(s, &waits);
    if (status)
        end(s, status);
    else
        start_task(s, write_rest);
    return status || waits ? stc_saver_finish(s) : STC_OK;
}
