#include "faults/life.h"

#include "faults/inject.h"

#include <sys/stat.h>

// Returns the error of a call, and notes whether the fault struck during it.
#define LIVE(self, activity, call) STC_TRY(note(self, activity, call))

static stc_status note(life *self, const char *activity, stc_status status) {
    if (!self->stricken && fault_has_struck())
        self->stricken = activity;
    return status;
}

// For the calls that take no world.
static stc_status settle(const life *self, stc_status status) {
    return self->world ? stc_group_settle(self->world, status) : status;
}

static const int32_t tokens[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
static const stc_batch_tensor tensors[] = {
    {.name = STC_INPUT_IDS, .type = {STC_I32, 2, {4, 2}}, .data = tokens},
    {.name = STC_TARGETS, .type = {STC_I32, 2, {4, 2}}, .data = tokens + 1}};
static const stc_batch batch = {tensors, 2};

typedef struct run {
    stc_saved *saved;
    stc_language_model model;
    stc_trainer *trainer;
} run;

static stc_status start(life *self, run *r, const char *source) {
    stc_language_model_options opening = {
        .saved = r->saved, .freeze = (const char *const[]){"wpe.*"}, .freeze_count = 1};
    LIVE(self, "opening the model",
         settle(self, stc_language_model_open(source, &opening, &r->model)));
    int outer = r->saved ? 1 : 2, inner = LIFE_RANKS / outer;
    stc_trainer_options options = {
        .world = self->world,
        .ranks = self->sliced ? 1 : outer,
        .replicas = self->sliced ? outer : inner,
        .context_parallel = self->sliced ? inner / 2 : 1,
        .tensor_parallel = self->sliced ? 2 : 1,
        .threads = self->world ? 1 : 2,
        .scheduler = stc_scheduler_find("1f1b"),
        .recompute = STC_RECOMPUTE_ALWAYS,
        .sharding.strategy = STC_SHARD_FULL,
        .optimizer = stc_adamw(0.01),
        .resume = r->saved,
        .timeout = LIFE_TIMEOUT,
    };
    return note(self, "making the trainer",
                stc_trainer_create(r->model.model, batch, &options, &r->trainer));
}

static void end(run *r) {
    stc_trainer_destroy(r->trainer);
    stc_language_model_close(&r->model);
    stc_saved_close(r->saved);
}

static stc_status step(life *self, run *r) {
    stc_result result;
    LIVE(self, "a step", stc_trainer_step(r->trainer, batch, &result));
    self->loss = result.loss;
    return STC_OK;
}

static stc_status attach(void *model, const char *folder) {
    return stc_language_model_attach(model, folder, NULL);
}

static stc_status save(run *r, bool in_background) {
    stc_save_options options = {
        .keep = 1, .in_background = in_background, .attach = attach, .context = &r->model};
    return stc_trainer_save(r->trainer, "saves", &options);
}

static ino_t inode_of(const char *path) {
    struct stat facts = {0};
    return stat(path, &facts) ? 0 : facts.st_ino;
}

// The second save removes the first, and the third replaces the second.
static stc_status train_and_save(life *self, run *r) {
    STC_TRY(start(self, r, "config.json"));
    STC_TRY(step(self, r));
    LIVE(self, "a save", save(r, false));
    self->published = 1;
    ino_t frozen = inode_of("saves/step-1/frozen-00000.safetensors");
    STC_TRY(step(self, r));
    LIVE(self, "a save in the background", save(r, true));
    stc_result result;
    stc_status status = stc_trainer_evaluate(r->trainer, batch, &result);
    LIVE(self, "a save in the background", status ? status : stc_trainer_finish_save(r->trainer));
    self->published = 2;
    self->rewrote_frozen = inode_of("saves/step-2/frozen-00000.safetensors") != frozen;
    LIVE(self, "a save", save(r, false));
    self->rewrote_frozen |= inode_of("saves/step-2/frozen-00000.safetensors") != frozen;
    return STC_OK;
}

static stc_status resume_and_export(life *self, run *r) {
    LIVE(self, "the search for a step",
         stc_saved_find("saves", &(stc_find_options){.world = self->world, .set_aside = true},
                        &r->saved));
    if (!r->saved)
        return stc_fail(STC_FAILED, "no step was found");
    STC_TRY(start(self, r, stc_saved_path(r->saved)));
    STC_TRY(step(self, r));
    bool writes = !self->world || stc_group_rank(self->world) == 0;
    return note(self, "the export",
                stc_language_model_export(&r->model, r->trainer, writes ? "model" : NULL, NULL));
}

void live(life *self) {
    run first = {0}, second = {0};
    self->status = train_and_save(self, &first);
    end(&first);
    if (!self->status)
        self->status = resume_and_export(self, &second);
    end(&second);
}
