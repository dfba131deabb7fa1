#include "io/data/selection.h"

#include "io/data/file_kind.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

static bool matches_any(const char *name, const char *const *globs) {
    while (*globs && fnmatch(*globs, name, FNM_CASEFOLD) != 0)
        globs++;
    return *globs;
}

// Records or tokens, as opposed to text.
static bool is_prepared(const stc_found_file *file) {
    return stc_file_kind_by_name(file->path) > STC_TEXT_FILE;
}

// ---- Notes and scripts ----

// clang-format off
static const char *const notes[] = {
    "readme", "readme[._-]*", "licen[cs]e", "licen[cs]e[._-]*", "copying", "copying.*", "notice",
    "notice.txt", "notice.md", "citation", "citation.*", "changelog", "changelog.*",
    "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "dataset-metadata.json",
    "metadata.json", "croissant.json", "datapackage.json", "state.json", "config.json",
    "dummy_data.zip", "meta.pkl", "requirements.txt", "*sums", "*sums.txt", "*.md5", "*.sha256",
    "thumbs.db", "desktop.ini", "~$*", "*~", "nohup.out", "slurm-*.out", NULL};

static const char *const scripts[] = {
    "*.py", "*.ipynb", "*.sh", "*.sbatch", "*.slurm", "*.r", "*.yaml", "*.yml", "*.toml", "*.cfg",
    "*.ini", "*.log", "makefile", "dockerfile", NULL};

static const char *const documents[] = {
    "*.md", "*.rst", "*.html", "*.pdf", "*.bib", "*.png", "*.jpg", "*.jpeg", "*.svg", "*.xlsx", NULL};
// clang-format on

bool stc_is_litter_folder(const char *name) {
    return strcmp(name, "__MACOSX") == 0 || strcmp(name, "__pycache__") == 0;
}

// Whether, of the files that are still in, those that match are both more and larger than the rest.
static bool prevail(stc_found_files files, const char *const *globs) {
    int64_t more_files = 0, more_bytes = 0;
    for (const stc_found_file *file = files.items; file < files.items + files.count; file++) {
        int side = file->is_left_out ? 0 : matches_any(stc_path_name(file->path), globs) ? 1 : -1;
        more_files += side;
        more_bytes += side * file->size;
    }
    return more_files > 0 && more_bytes >= 0;
}

static void leave_out(stc_found_files files, const char *const *globs) {
    for (stc_found_file *file = files.items; file < files.items + files.count; file++)
        file->is_left_out |= matches_any(stc_path_name(file->path), globs);
}

// Scripts and Markdown may be the very text that is to be learnt.
void stc_leave_out_notes(stc_found_files files) {
    bool has_more = false, has_prepared = false;
    for (const stc_found_file *file = files.items; file < files.items + files.count; file++) {
        bool is_note = matches_any(stc_path_name(file->path), notes);
        has_more |= !is_note;
        has_prepared |= !is_note && is_prepared(file);
    }
    if (has_more)
        leave_out(files, notes);
    if (has_prepared && !prevail(files, documents))
        leave_out(files, documents);
    if (has_prepared || !prevail(files, scripts))
        leave_out(files, scripts);
}

// ---- Splits ----

typedef enum split { NO_SPLIT, TRAIN, VALIDATION, TEST, SPLITS } split;

// The words, and what stands between words, are those of Hugging Face's datasets package.
static const char separators[] = "-._ 0123456789/";

static split split_of_word(const char *word, size_t length) {
    static const char *const words[SPLITS][5] = {
        [TRAIN] = {"train", "training"},
        [VALIDATION] = {"validation", "valid", "dev", "val"},
        [TEST] = {"test", "testing", "eval", "evaluation"},
    };
    for (split each = TRAIN; each < SPLITS; each++)
        for (const char *const *known = words[each]; *known; known++)
            if (strlen(*known) == length && strncasecmp(word, *known, length) == 0)
                return each;
    return NO_SPLIT;
}

// A name for two splits, as train_test_split, is for neither. Strictly, it may have no other word.
static split split_of_name(const char *name, size_t size, bool strictly) {
    split found = NO_SPLIT;
    for (size_t at = strspn(name, separators); at < size; at += strspn(name + at, separators)) {
        size_t length = strcspn(name + at, separators);
        split named = split_of_word(name + at, length);
        bool is_extension = at && name[at - 1] == '.' && at + length == size;
        if (named ? found && (named == TRAIN) != (found == TRAIN) : strictly && !is_extension)
            return NO_SPLIT;
        found = named ? named : found;
        at += length;
    }
    return found;
}

// Where a folder and a name within it disagree, being held out wins.
static split split_of(const stc_found_file *file, bool strictly) {
    split found = NO_SPLIT;
    for (const char *name = file->inner_path; *name; name += *name == '/') {
        size_t size = strcspn(name, "/");
        split named = split_of_name(name, size, strictly && !is_prepared(file));
        found = named > TRAIN || !found ? named : found;
        name += size;
    }
    return found;
}

// Gives whether most files are of no split.
static bool count_splits(stc_found_files files, bool strictly, int out_counts[SPLITS]) {
    memset(out_counts, 0, SPLITS * sizeof *out_counts);
    for (const stc_found_file *file = files.items; file < files.items + files.count; file++)
        out_counts[split_of(file, strictly)] += !file->is_left_out;
    return out_counts[NO_SPLIT] > out_counts[TRAIN] + out_counts[VALIDATION] + out_counts[TEST];
}

// Beside a whole set of splits, a file of none is likely their source, as all.jsonl, and so would
// leak. But where most files are of none they are a corpus, in which "The Test.txt" is just a
// title.
stc_status stc_leave_out_other_splits(stc_found_files files, const char *folder, bool held_out) {
    int counts[SPLITS];
    bool is_corpus = count_splits(files, false, counts);
    count_splits(files, is_corpus, counts);
    bool has_both = counts[VALIDATION] && counts[TEST];
    bool has_training = counts[TRAIN] || counts[NO_SPLIT];
    STC_REQUIRE(held_out || has_training || !has_both,
                "the folder %s has a validation and a test split, but none for training; name the "
                "files that you mean",
                folder);
    if (!counts[VALIDATION] && !counts[TEST])
        return STC_OK;
    split wanted = !held_out && has_training ? TRAIN : counts[VALIDATION] ? VALIDATION : TEST;
    bool takes_unnamed = wanted == TRAIN && (is_corpus || !counts[TRAIN]);
    for (stc_found_file *file = files.items; file < files.items + files.count; file++) {
        split own = split_of(file, is_corpus);
        file->is_left_out |= own ? own != wanted : !takes_unnamed;
    }
    return STC_OK;
}
