#include "cli/inputs/source.h"
#include "cli/options/options.h"
#include "cli/output/results.h"

#include <string.h>
#include <unistd.h>

static stc_status run(settings *s, stc_group *world) {
    (void)world;
    if (!s->operand)
        return stc_fail(
            STC_INVALID,
            "download needs one name, as in 'stagecoach download openai-community/gpt2'");
    stc_path folder;
    STC_TRY(source_fetch(NULL, s->operand, STC_HUB_EVERYTHING, &folder));
    if (s->json)
        return result_print(json_pack("{so}", "folder", result_string(folder.text)));
    if (isatty(STDOUT_FILENO))
        result_print_text(folder.text, strlen(folder.text));
    else
        fputs(folder.text, stdout); // a script needs the path's own bytes, UTF-8 or not
    putchar('\n');
    return STC_OK;
}

const command download_command = {
    .name = "download",
    .mask = FOR_DOWNLOAD,
    .summary = "fill the hub's cache with a model, and print its folder",
    .usage = "[OWNER/]NAME[@REVISION] [--json]",
    .examples = "  stagecoach download openai-community/gpt2\n"
                "  HF_HOME=/scratch/hf stagecoach download google-bert/bert-base-uncased\n",
    .takes_operand = true,
    .solitary = true,
    .run = run,
};
