#include "io/data/files/selection.h"

#include "io/data/files/compressed.h"
#include "io/data/files/file_kind.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef bool path_test(const char *path);

static bool matches_any(const char *path, const char *const *globs) {
    stc_file_name name = stc_name_without_compression(path);
    while (*globs && fnmatch(*globs, name.text, FNM_CASEFOLD) != 0)
        globs++;
    return *globs;
}

// Records or tokens, as opposed to text.
static bool is_prepared(const char *path) {
    return stc_file_kind_by_name(path) > STC_TEXT_FILE;
}

// ---- Notes and scripts ----

// A citation.jsonl or a changelog.csv is data.
static bool is_note(const char *path) {
    // clang-format off
    static const char *const texts[] = {
        "readme", "readme[._-]*", "licen[cs]e", "licen[cs]e[._-]*", "copying", "copying.*", "notice",
        "notice.txt", "notice.md", "citation", "citation.*", "changelog", "changelog.*",
        "requirements.txt", "md5sums*", "sha[0-9]*sums*", "checksums*", "*.md5", "*.sha256", NULL};
    static const char *const others[] = {
        "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "dataset-metadata.json",
        "metadata.json", "croissant.json", "datapackage.json", "state.json", "config.json",
        "package.json", "package-lock.json", "tsconfig*.json", "dummy_data.zip", "meta.pkl",
        "thumbs.db", "desktop.ini", "~$*", "*~", "nohup.out", "slurm-*.out",
        "cache-????????????????*.arrow", "*.incomplete_info.lock", "*_builder.lock", "_success",
        "_metadata", "_common_metadata", "*.stagecoach-tokens", "*.stagecoach-partial", NULL};
    // clang-format on
    return matches_any(path, others) || (matches_any(path, texts) && !is_prepared(path));
}

static bool is_media(const char *path) {
    static const char *const globs[] = {"*.png",  "*.jpg", "*.jpeg", "*.gif", "*.webp",
                                        "*.bmp",  "*.tif", "*.tiff", "*.wav", "*.mp3",
                                        "*.flac", "*.ogg", "*.mp4",  NULL};
    return matches_any(path, globs);
}

static bool is_document(const char *path) {
    static const char *const globs[] = {"*.md",  "*.rst", "*.html", "*.pdf",
                                        "*.bib", "*.svg", "*.xlsx", NULL};
    return matches_any(path, globs) || is_media(path);
}

static bool is_log(const char *path) {
    return matches_any(path, (const char *const[]){"*.log", NULL});
}

bool stc_is_junk_folder(const char *name) {
    return strcmp(name, "__MACOSX") == 0 || strcmp(name, "__pycache__") == 0;
}

static void leave_out(stc_found_files files, path_test *test) {
    for (stc_found_file *file = files.items; file < files.items + files.count; file++)
        file->is_left_out |= test(file->path);
}

// They stay if they are more and larger than the rest. Each file of records or tokens counts as
// `prepared_weight` of the rest.
static void leave_out_minority(stc_found_files files, path_test *test, int prepared_weight) {
    int64_t more_files = 0, more_bytes = 0;
    for (const stc_found_file *file = files.items; file < files.items + files.count; file++) {
        int side = file->is_left_out ? 0 : test(file->path) ? 1 : -1;
        more_files += is_prepared(file->path) ? side * prepared_weight : side;
        more_bytes += side * file->size;
    }
    if (more_files <= 0 || more_bytes < 0)
        leave_out(files, test);
}

// Code, logs and Markdown may be the very text that is to be learnt. A few scripts can outweigh the
// small set that they made, so beside records it takes a source tree.
void stc_leave_out_notes(stc_found_files files) {
    enum { SCRIPTS_PER_PREPARED_FILE = 10 };
    bool has_more = false, has_prepared = false, has_arrow = false;
    leave_out(files, is_note);
    for (const stc_found_file *file = files.items; file < files.items + files.count; file++) {
        has_more |= !file->is_left_out;
        has_prepared |= !file->is_left_out && is_prepared(file->path);
        has_arrow |= !file->is_left_out && stc_file_kind_by_name(file->path) == STC_ARROW_FILE;
    }
    for (int index = 0; !has_more && index < files.count; index++)
        files.items[index].is_left_out = false;
    leave_out_minority(files, is_log, SCRIPTS_PER_PREPARED_FILE);
    if (has_arrow) // which has the images of its rows within it
        leave_out(files, is_media);
    if (has_prepared)
        leave_out_minority(files, is_document, 1);
    leave_out_minority(files, stc_file_is_code, SCRIPTS_PER_PREPARED_FILE);
}

// ---- Compressed copies ----

static int compare_without_compression(const char *one, const char *other) {
    size_t sizes[] = {stc_length_without_compression(one), stc_length_without_compression(other)};
    int order = memcmp(one, other, sizes[0] < sizes[1] ? sizes[0] : sizes[1]);
    return order ? order : (sizes[0] > sizes[1]) - (sizes[0] < sizes[1]);
}

static int compare_files(const void *one, const void *other) {
    const char *paths[] = {((const stc_found_file *)one)->path,
                           ((const stc_found_file *)other)->path};
    int order = compare_without_compression(paths[0], paths[1]);
    return order ? order : strcmp(paths[0], paths[1]);
}

void stc_leave_out_compressed_copies(stc_found_files files) {
    if (files.count)
        qsort(files.items, (size_t)files.count, sizeof *files.items, compare_files);
    for (int index = 1; index < files.count; index++)
        files.items[index].is_left_out |=
            !compare_without_compression(files.items[index - 1].path, files.items[index].path);
}

// ---- Splits ----

typedef enum split { NO_SPLIT, TRAIN, VALIDATION, TEST, SPLITS } split;

// The words but "holdout" and "heldout", and what parts words, are as in Hugging Face's datasets.
static const char separators[] = "-._ 0123456789/";
static const char *const fillers[] = {"data", "set", "split", "of", NULL};

static bool is_among(const char *word, size_t length, const char *const *known) {
    while (*known && (strlen(*known) != length || strncasecmp(word, *known, length) != 0))
        known++;
    return *known;
}

static split split_of_word(const char *word, size_t length) {
    static const char *const words[SPLITS][7] = {
        [TRAIN] = {"train", "training"},
        [VALIDATION] = {"validation", "valid", "dev", "val"},
        [TEST] = {"test", "testing", "eval", "evaluation", "holdout", "heldout"},
    };
    for (split each = TRAIN; each < SPLITS; each++)
        if (is_among(word, length, words[each]))
            return each;
    return NO_SPLIT;
}

bool stc_is_split_word(const char *word, size_t length, bool held_out) {
    split named = split_of_word(word, length);
    return held_out ? named > TRAIN : named == TRAIN;
}

// How much a name may say beside the word of its split.
typedef enum strictness {
    ANY_WORDS,
    NO_TITLE, // as "The Test.txt" or how-to-test-code.md would be; records have no titles
    NO_WORDS,
} strictness;

// A name for two splits, as train_test_split, is for neither.
static split split_of_name(const char *name, size_t size, strictness rule) {
    split found = NO_SPLIT;
    int other_words = 0;
    for (size_t at = strspn(name, separators); at < size; at += strspn(name + at, separators)) {
        size_t length = strcspn(name + at, separators);
        split named = split_of_word(name + at, length);
        if (named && found && (named == TRAIN) != (found == TRAIN))
            return NO_SPLIT;
        bool is_extension = at && name[at - 1] == '.' && at + length == size;
        other_words += !named && !is_extension && !is_among(name + at, length, fillers);
        found = named ? named : found;
        at += length;
    }
    bool allows_none = rule == NO_WORDS || (rule == NO_TITLE && memchr(name, ' ', size));
    return rule == ANY_WORDS || other_words <= (allows_none ? 0 : 2) ? found : NO_SPLIT;
}

// Where a folder and a name within it disagree, being held out wins. Code has such names as eval.py
// and src/train for other reasons, so only its outermost folder counts.
static split split_of(const stc_found_file *file, strictness rule) {
    const char *name = file->inner_path + (*file->inner_path == '/');
    if (stc_file_is_code(file->path))
        return strchr(name, '/') ? split_of_name(name, strcspn(name, "/"), NO_WORDS) : NO_SPLIT;
    if (rule == NO_TITLE && is_prepared(file->path))
        rule = ANY_WORDS;
    split found = NO_SPLIT;
    for (; *name; name += *name == '/') {
        size_t size = strcspn(name, "/");
        split named =
            split_of_name(name, name[size] ? size : stc_length_without_compression(name), rule);
        found = named > TRAIN || !found ? named : found;
        name += size;
    }
    return found;
}

typedef struct split_counts {
    int of[SPLITS];
} split_counts;

static split_counts count_splits(stc_found_files files, strictness rule) {
    split_counts counts = {0};
    for (const stc_found_file *file = files.items; file < files.items + files.count; file++)
        counts.of[split_of(file, rule)] += !file->is_left_out;
    return counts;
}

// Beside a whole set of splits, files of none are likely their source, as all.jsonl, and so would
// leak. But among many of them, a training_tips.txt makes no set.
static bool is_whole_set(stc_found_files files, split_counts counts) {
    int named = counts.of[TRAIN] + counts.of[VALIDATION] + counts.of[TEST];
    return counts.of[TRAIN] &&
           (counts.of[NO_SPLIT] <= named || count_splits(files, NO_WORDS).of[TRAIN]);
}

stc_status stc_leave_out_other_splits(stc_found_files files, const char *folder, bool held_out) {
    strictness rule = count_splits(files, ANY_WORDS).of[NO_SPLIT] ? NO_TITLE : ANY_WORDS;
    split_counts counts = count_splits(files, rule);
    bool has_both = counts.of[VALIDATION] && counts.of[TEST];
    bool has_training = counts.of[TRAIN] || counts.of[NO_SPLIT];
    STC_REQUIRE(held_out || has_training || !has_both,
                "the folder %s has a validation and a test split, but none for training; name the "
                "files that you mean",
                folder);
    if (!counts.of[VALIDATION] && !counts.of[TEST])
        return STC_OK;
    split wanted = !held_out && has_training ? TRAIN : counts.of[VALIDATION] ? VALIDATION : TEST;
    bool is_whole = is_whole_set(files, counts);
    for (stc_found_file *file = files.items; file < files.items + files.count; file++) {
        split own = split_of(file, rule);
        bool may_train = !is_whole || stc_file_is_code(file->path);
        file->is_left_out |= own ? own != wanted : wanted != TRAIN || !may_train;
    }
    return STC_OK;
}
