// The last files of a partial step: the caller's, and then the manifest, with the checksums of all.
#include "io/saved/step.h"

#include "base/folder.h"
#include "io/saved/checksum.h"

#include <unistd.h>

static stc_status add_attachment(const char *path, const char *name, stc_manifest *manifest) {
    STC_REQUIRE(stc_path_is_plain_name(name), "'%s' cannot be the name of an attached file", name);
    stc_path within;
    stc_path whole;
    stc_reader reader;
    STC_TRY(stc_path_join(STC_ATTACHMENTS, name, &within));
    STC_TRY(stc_path_join(path, within.text, &whole));
    STC_TRY(stc_reader_open(whole.text, &reader));
    stc_saved_file file = {stc_heap_string(&manifest->heap, within.text), reader.size, 0, 0};
    stc_status status = fsync(reader.descriptor) ? stc_file_refusal("sync", whole.text)
                                                 : stc_checksum_file(&reader, 0, &file.checksum);
    stc_reader_close(&reader);
    (void)STC_PUSH(&manifest->heap, &manifest->files, file);
    return status ? status : stc_heap_status(&manifest->heap);
}

static stc_status attach(const char *path, stc_manifest *manifest,
                         const stc_save_options *options) {
    stc_path folder;
    stc_names names;
    STC_TRY(stc_path_join(path, STC_ATTACHMENTS, &folder));
    STC_TRY(stc_folder_create(folder.text));
    STC_TRY(options->attach(options->context, folder.text));
    STC_TRY(stc_folder_list(folder.text, &manifest->heap, &names));
    for (int index = 0; index < names.count; index++)
        STC_TRY(add_attachment(path, names.items[index], manifest));
    return stc_folder_sync(folder.text);
}

stc_status stc_finalize_step(const char *path, stc_manifest *manifest,
                             const stc_save_options *options) {
    if (options->attach)
        STC_TRY(attach(path, manifest, options));
    stc_path file;
    STC_TRY(stc_path_join(path, STC_MANIFEST, &file));
    STC_TRY(stc_manifest_write(manifest, file.text));

    // Older steps are about to be removed, so this one must be known to open.
    stc_saved *saved = NULL;
    stc_status status = stc_saved_load(path, NULL, STC_CHECK_SIZES, &saved);
    stc_saved_close(saved);
    return stc_status_wrap(status, "the step could not be read back");
}
