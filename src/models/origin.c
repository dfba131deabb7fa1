#include "models/origin.h"

#include <stagecoach/path.h>

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// It has [parameter, stored name, dtype] for each that is not stored as f32 under its own name.
static const char forms_file[] = "stored_forms.json";

// No tokenizer that we can read has a larger file.
enum { MOST_HELD_BYTES = 128 << 20 };

typedef struct held_file {
    struct held_file *next;
    char name[NAME_MAX + 1];
    size_t size;
    char bytes[];
} held_file;

struct stc_origin {
    held_file *files;
    stc_extras extras;
    stc_config *forms_config; // owns the names of forms that were read from it
    char **own_names;         // of each parameter, then NULL, since the model may be built again
    stc_stored_form forms[];
};

// ---- Forms ----

// Beside a head of its own, transformers finds the backbone only under its full names.
static stc_status begin(stc_language_model *opened) {
    int count = stc_model_parameter_count(opened->model);
    struct stc_origin *origin = calloc(1, sizeof *origin + (size_t)count * sizeof(stc_stored_form));
    opened->origin = origin;
    if (!origin || !(origin->own_names = (char **)calloc((size_t)count + 1, sizeof(char *))))
        return stc_out_of_memory();
    for (int index = 0; index < count; index++) {
        stc_parameter_info info = *stc_model_parameter(opened->model, (stc_parameter){index + 1});
        if (!(info.name = origin->own_names[index] = strdup(info.name)))
            return stc_out_of_memory();
        origin->forms[index] = stc_safetensors_form(opened->file, &info);
        if (opened->task->class_suffix)
            origin->forms[index].name = info.name;
    }
    opened->forms = origin->forms;
    return STC_OK;
}

static int64_t elements_stored_as(const stc_language_model *opened, stc_dtype dtype) {
    int64_t elements = 0;
    for (stc_parameter each = {1}; stc_model_parameter(opened->model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(opened->model, each);
        if (!info->options.transient && opened->forms[each.id - 1].dtype == dtype)
            elements += stc_type_elements(info->type);
    }
    return elements;
}

static void find_main_dtype(stc_language_model *opened) {
    int64_t f16 = elements_stored_as(opened, STC_F16);
    int64_t bf16 = elements_stored_as(opened, STC_BF16);
    int64_t f32 = elements_stored_as(opened, STC_F32);
    opened->stored_dtype = f16 > bf16 && f16 > f32     ? STC_F16
                           : bf16 >= f16 && bf16 > f32 ? STC_BF16
                                                       : STC_F32;
}

// The names are a family's own, so none needs escaping.
static void print_forms(const stc_language_model *opened, FILE *text) {
    const char *comma = "";
    fputs("{\"tensors\": [", text);
    for (stc_parameter each = {1}; stc_model_parameter(opened->model, each); each.id++) {
        const char *name = stc_model_parameter(opened->model, each)->name;
        stc_stored_form form = opened->forms[each.id - 1];
        if (form.dtype == STC_F32 && strcmp(form.name, name) == 0)
            continue;
        fprintf(text, "%s\n[\"%s\", \"%s\", \"%s\"]", comma, name, form.name,
                stc_safetensors_dtype_name(form.dtype));
        comma = ",";
    }
    fputs("]}\n", text);
}

stc_status stc_origin_write_forms(const stc_language_model *opened, const char *folder) {
    if (!opened->forms)
        return STC_OK;
    stc_path path;
    STC_TRY(stc_path_join(folder, forms_file, &path));
    char *bytes = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&bytes, &size);
    if (!text)
        return stc_out_of_memory();
    print_forms(opened, text);
    bool failed = ferror(text);
    failed |= fclose(text) != 0;
    stc_status status = failed ? stc_out_of_memory() : stc_file_write(path.text, bytes, size);
    free(bytes);
    return status;
}

static void read_form(stc_language_model *opened, int index) {
    static const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};
    stc_config *config = opened->origin->forms_config;
    const char *fields[3];
    char key[32];
    for (int field = 0; field < STC_COUNT(fields); field++) {
        snprintf(key, sizeof key, "tensors.%d.%d", index, field);
        fields[field] = stc_config_string(config, key, "");
    }
    stc_parameter parameter = stc_model_find_parameter(opened->model, fields[0]);
    for (int at = 0; parameter.id && at < STC_COUNT(dtypes); at++) {
        if (strcmp(stc_safetensors_dtype_name(dtypes[at]), fields[2]) == 0) {
            opened->origin->forms[stc_parameter_number(parameter) - 1] =
                (stc_stored_form){fields[1], dtypes[at]};
            return;
        }
    }
    snprintf(key, sizeof key, "tensors.%d", index);
    stc_config_refuse(config, key, "it must be a parameter, its stored name and its dtype");
}

static stc_status read_forms(stc_language_model *opened) {
    stc_path path;
    STC_TRY(stc_path_join(opened->folder.text, forms_file, &path));
    if (stc_path_look(path.text) == STC_PATH_MISSING) {
        opened->forms = NULL; // the run began with fresh weights
        return STC_OK;
    }
    STC_TRY(stc_config_read(path.text, &opened->origin->forms_config));
    int count = stc_config_count(opened->origin->forms_config, "tensors");
    for (int index = 0; index < count; index++)
        read_form(opened, index);
    find_main_dtype(opened);
    return stc_config_status(opened->origin->forms_config);
}

// ---- Other files ----

static stc_status hold(stc_language_model *opened, const char *name) {
    stc_path path;
    struct stat facts;
    STC_TRY(stc_path_join(opened->folder.text, name, &path));
    if (stat(path.text, &facts) || !S_ISREG(facts.st_mode) || facts.st_size > MOST_HELD_BYTES)
        return STC_OK;
    held_file *held = malloc(sizeof *held + (size_t)facts.st_size);
    if (!held)
        return stc_out_of_memory();
    *held = (held_file){opened->origin->files, .size = (size_t)facts.st_size};
    snprintf(held->name, sizeof held->name, "%s", name);
    opened->origin->files = held;
    FILE *file = fopen(path.text, "rbe");
    bool whole = file && fread(held->bytes, 1, held->size, file) == held->size;
    stc_status status = whole ? STC_OK : stc_file_refusal("read", path.text);
    if (file)
        fclose(file);
    return status;
}

static bool is_licence(const char *name) {
    static const char *const globs[] = {"LICEN[CS]E*", "COPYING*", "NOTICE*", "USE_POLICY*"};
    for (int index = 0; index < STC_COUNT(globs); index++)
        if (fnmatch(globs[index], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static stc_status hold_licences(stc_language_model *opened) {
    DIR *folder = opendir(opened->folder.text);
    if (!folder)
        return stc_file_refusal("list", opened->folder.text);
    stc_status status = STC_OK;
    for (const struct dirent *entry = readdir(folder); entry && !status; entry = readdir(folder))
        if (is_licence(entry->d_name))
            status = hold(opened, entry->d_name);
    closedir(folder);
    return status;
}

static stc_status hold_files(stc_language_model *opened) {
    STC_TRY(hold_licences(opened));
    for (const char *const *name = stc_tokenizer_files(); *name; name++)
        STC_TRY(hold(opened, *name));
    return hold(opened, STC_GENERATION_SETTINGS);
}

stc_status stc_origin_from_weights(stc_language_model *opened) {
    STC_TRY(begin(opened));
    find_main_dtype(opened);
    STC_TRY(stc_extras_from_weights(&opened->origin->extras, opened));
    return hold_files(opened);
}

stc_status stc_origin_from_step(stc_language_model *opened) {
    STC_TRY(begin(opened));
    STC_TRY(read_forms(opened));
    STC_TRY(stc_extras_from_step(&opened->origin->extras, opened));
    return hold_files(opened);
}

static bool is_of_the_tokenizer(const char *name) {
    for (const char *const *each = stc_tokenizer_files(); *each; each++)
        if (strcmp(*each, name) == 0)
            return true;
    return false;
}

static void drop_tokenizer(struct stc_origin *origin) {
    for (held_file **link = &origin->files; *link;) {
        held_file *held = *link;
        if (is_of_the_tokenizer(held->name)) {
            *link = held->next;
            free(held);
        } else {
            link = &held->next;
        }
    }
}

// Of two held files with one name, the later one counts.
stc_status stc_origin_add_adapter(stc_language_model *opened, const char *folder) {
    const char *const *name = stc_tokenizer_files();
    while (*name && !stc_path_holds(folder, *name))
        name++;
    if (!*name)
        return STC_OK;
    if (!opened->origin) {
        bool is_fresh = stc_origin_is_fresh(opened);
        STC_TRY(begin(opened));
        opened->forms = is_fresh ? NULL : opened->forms;
    }
    drop_tokenizer(opened->origin);
    STC_TRY(stc_path_join("", folder, &opened->folder));
    return hold_files(opened);
}

stc_status stc_origin_copy(const stc_language_model *opened, const char *name, const char *folder) {
    stc_path from;
    stc_path to;
    STC_TRY(stc_path_join(folder, name, &to));
    for (const held_file *held = opened->origin ? opened->origin->files : NULL; held;
         held = held->next)
        if (strcmp(held->name, name) == 0)
            return stc_file_write(to.text, held->bytes, held->size);
    STC_TRY(stc_path_join(opened->folder.text, name, &from));
    bool there = opened->folder.text[0] && stc_path_look(from.text) == STC_PATH_FILE;
    return there ? stc_file_copy(from.text, to.text) : STC_OK;
}

stc_status stc_origin_copy_licences(const stc_language_model *opened, const char *folder) {
    for (const held_file *held = opened->origin ? opened->origin->files : NULL; held;
         held = held->next)
        if (is_licence(held->name))
            STC_TRY(stc_origin_copy(opened, held->name, folder));
    return STC_OK;
}

stc_extras stc_origin_extras(const stc_language_model *opened) {
    return opened->origin ? opened->origin->extras : (stc_extras){0};
}

bool stc_origin_is_fresh(const stc_language_model *opened) {
    return opened->origin ? !opened->forms : !opened->folder.text[0];
}

void stc_origin_release(stc_language_model *opened) {
    struct stc_origin *origin = opened->origin;
    if (!origin)
        return;
    for (held_file *next = NULL; origin->files; origin->files = next) {
        next = origin->files->next;
        free(origin->files);
    }
    for (char **name = origin->own_names; name && *name; name++)
        free(*name);
    free((void *)origin->own_names);
    stc_extras_clear(&origin->extras);
    stc_config_destroy(origin->forms_config);
    free(origin);
}
