// The search for a folder's newest whole step. Rank 0 looks at the folder and names the candidates,
// so ranks whose views of a shared disk lag behind still try the same ones.
#include "io/saved/step.h"

#include <stagecoach/consensus.h>

#include "io/saved/directory.h"

#include <inttypes.h>

typedef struct damaged_step {
    stc_step_entry entry;
    const char *damage;
} damaged_step;

typedef struct search {
    const char *folder;
    stc_find_options options;
    bool leads;
    stc_checkpoint_directory directory; // of rank 0; the others use only its heap
    STC_LIST(damaged_step) damaged;
} search;

static stc_status share_status(const search *s, stc_status status) {
    return stc_group_settle(s->options.world, status);
}

static stc_status list_steps(void *context) {
    search *s = context;
    STC_TRY(stc_list_checkpoint_directory(s->folder, &s->directory));
    if (s->directory.steps.count || !s->directory.set_aside)
        return STC_OK;
    return stc_fail(STC_DAMAGED,
                    "%s holds only damaged steps, such as %s; restore one from a backup, or move "
                    "the folder away to start afresh",
                    s->folder, s->directory.set_aside);
}

// Past the last, its step is -1.
static stc_status name_candidate(const search *s, int index, stc_step_entry *out_entry) {
    const stc_step_entry *own =
        index < s->directory.steps.count ? &s->directory.steps.items[index] : NULL;
    int64_t code = own ? 2 * (own->step + 1) + own->old : 0;
    if (s->options.world)
        STC_TRY(stc_group_maximum(s->options.world, "the choice of a saved step", &code));
    *out_entry = (stc_step_entry){code / 2 - 1, code % 2};
    return STC_OK;
}

static stc_status note_damaged(search *s, stc_step_entry entry, stc_status damage) {
    damaged_step found = {entry, stc_heap_string(&s->directory.heap, stc_status_message(damage))};
    (void)STC_PUSH(&s->directory.heap, &s->damaged, found);
    stc_status_free(damage);
    return stc_heap_status(&s->directory.heap);
}

// Gives no step, and no error, for one that is damaged.
static stc_status try_candidate(search *s, stc_step_entry entry, stc_saved **out_saved) {
    stc_path path;
    STC_TRY(share_status(s, stc_step_entry_path(s->folder, entry, &path)));
    stc_check_level level = s->options.unchecked ? STC_CHECK_MANIFEST : STC_CHECK_CONTENTS;
    stc_status status = stc_saved_load(path.text, s->options.world, level, out_saved);
    if (status) // a rank that had no memory to note the damage has another code than the rest
        return share_status(
            s, stc_status_code(status) == STC_DAMAGED ? note_damaged(s, entry, status) : status);
    STC_REQUIRE(stc_saved_step(*out_saved) == entry.step,
                "%s holds step %" PRId64 "; give it that name again", path.text,
                stc_saved_step(*out_saved));
    return STC_OK;
}

static stc_status skip_damaged(const search *s, const damaged_step *c, int64_t used) {
    stc_path moved = {""};
    bool moves = s->options.set_aside;
    STC_TRY(share_status(
        s, moves && s->leads ? stc_step_entry_set_aside(s->folder, c->entry, &moved) : STC_OK));
    stc_status warning = stc_fail(
        STC_DAMAGED, "step %" PRId64 " is damaged: %s; %s%s%sstep %" PRId64 " is used instead",
        c->entry.step, c->damage, moved.text[0] ? "it is now " : "", moved.text,
        moved.text[0] ? ", and " : "", used);
    if (s->options.warn)
        s->options.warn(s->options.context, stc_status_message(warning));
    stc_status_free(warning);
    return STC_OK;
}

// Nothing is set aside until a whole step has been found, since a disk that is half mounted can
// make them all look damaged.
static stc_status find(search *s, stc_saved **out_saved) {
    STC_TRY(stc_group_run_patiently(s->options.world, "the search for saved steps",
                                    s->leads ? list_steps : NULL, s));
    for (int index = 0; !*out_saved; index++) {
        stc_step_entry entry;
        STC_TRY(name_candidate(s, index, &entry));
        if (entry.step < 0)
            break;
        STC_TRY(try_candidate(s, entry, out_saved));
    }
    if (!*out_saved && s->damaged.count)
        return stc_fail(STC_DAMAGED,
                        "no step in %s is whole; of the newest, %s; restore one from a backup, or "
                        "move the folder away to start afresh",
                        s->folder, s->damaged.items[0].damage);
    for (int index = 0; index < s->damaged.count; index++)
        STC_TRY(skip_damaged(s, &s->damaged.items[index], stc_saved_step(*out_saved)));
    return STC_OK;
}

stc_status stc_saved_find(const char *folder, const stc_find_options *options,
                          stc_saved **out_saved) {
    search s = {.folder = folder, .options = options ? *options : (stc_find_options){0}};
    s.leads = stc_group_rank(s.options.world) == 0;
    *out_saved = NULL;
    STC_REQUIRE(!s.options.unchecked || !s.options.set_aside,
                "steps cannot be set aside for one that has not been checked");
    stc_status status = find(&s, out_saved);
    stc_heap_clear(&s.directory.heap);
    if (status) {
        stc_saved_close(*out_saved);
        *out_saved = NULL;
    }
    return status;
}
