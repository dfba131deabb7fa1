// The script for bash is two tables, and a fixed function that walks the line with them. It needs
// nothing of the bash-completion package.
#include "cli/options/help/completion.h"
#include "cli/options/help/help.h"

static const char walker[] =
    "_stagecoach() {\n"
    "    local typed=$2 subcommand=${COMP_WORDS[1]} option= place=0 at word before=\n"
    "    local words= paths= list= several=\n"
    "    COMPREPLY=()\n"
    "\n"
    "    # Bash cuts a word at = and :, so those join their neighbours.\n"
    "    for ((at = 1; at < COMP_CWORD; at++)); do\n"
    "        word=${COMP_WORDS[at]}\n"
    "        if [[ $word == -* ]]; then\n"
    "            option=$word\n"
    "            _stagecoach_value \"$subcommand\" \"$option\" || option=\n"
    "        elif ((at == 1)) || [[ $word == [=:] || ${COMP_WORDS[at + 1]} == : ]]; then\n"
    "            continue\n"
    "        elif [[ $option ]]; then\n"
    "            [[ $several ]] || option=\n"
    "        else\n"
    "            ((++place))\n"
    "        fi\n"
    "    done\n"
    "    case ${COMP_WORDS[COMP_CWORD]} in\n"
    "    =) typed=${typed#=} ;;\n"
    "    :) return 0 ;;\n"
    "    esac\n"
    "    [[ ${COMP_WORDS[COMP_CWORD - 1]} != : ]] || return 0\n"
    "\n"
    "    if ((COMP_CWORD == 1)) || [[ $subcommand == help ]]; then\n"
    "        _stagecoach_options ''\n"
    "    elif [[ $typed == -* ]]; then\n"
    "        _stagecoach_options \"$subcommand\"\n"
    "    elif [[ $option ]]; then\n"
    "        _stagecoach_value \"$subcommand\" \"$option\"\n"
    "    elif [[ $subcommand == launch ]]; then\n"
    "        _stagecoach_offer '' -f\n"
    "        ((place)) || paths=-c\n"
    "    elif ! _stagecoach_value \"$subcommand\" \"$place\"; then\n"
    "        _stagecoach_options \"$subcommand\"\n"
    "    fi\n"
    "\n"
    "    [[ $list && $typed == *,* ]] && before=${typed%,*},\n"
    "    [[ $paths ]] && compopt -o filenames 2>/dev/null\n"
    "    mapfile -t COMPREPLY < <(\n"
    "        compgen -P \"$before\" -W \"$words\" -- \"${typed#\"$before\"}\"\n"
    "        [[ $paths ]] && compgen \"$paths\" -- \"$typed\"\n"
    "    )\n"
    "}\n"
    "\n"
    "complete -F _stagecoach stagecoach\n";

static void print_options(FILE *stream) {
    fputs("# _stagecoach_options SUBCOMMAND\n"
          "_stagecoach_options() {\n"
          "    case $1 in\n"
          "    '') _stagecoach_offer '",
          stream);
    for (int index = 0; command_at(index); index++)
        fprintf(stream, " %s", command_at(index)->name);
    for (int index = 0; index < LONE_OPTIONS; index++)
        fprintf(stream, " --%s", help_lone_options[index].name);
    fputs("' ;;\n    launch) _stagecoach_offer '-n -- --help' ;;\n", stream);
    for (int index = 0; command_at(index); index++) {
        if (command_at(index) == &launch_command)
            continue;
        fprintf(stream, "    %s) _stagecoach_offer '", command_at(index)->name);
        for (option_walk walk = {.of = command_at(index)}; help_next_option(&walk);)
            fprintf(stream, " --%s", walk.current->name);
        fputs("' ;;\n", stream);
    }
    fputs("    *) _stagecoach_offer ;;\n    esac\n}\n\n", stream);
}

static void print_offer(FILE *stream, offer given) {
    const char *paths = given.files ? "-f" : given.folders ? "-d" : "";
    fprintf(stream, "') _stagecoach_offer '%s' '%s' '%s' '%s' ;;\n", given.words, paths,
            given.list ? "list" : "", given.several ? "several" : "");
}

static void print_values(FILE *stream) {
    fputs("# _stagecoach_value SUBCOMMAND OPTION|PLACE: fails if no value belongs there.\n"
          "_stagecoach_value() {\n"
          "    case \"$1 $2\" in\n"
          "    '--completion --completion') _stagecoach_offer '" COMPLETED_SHELLS "' ;;\n"
          "    'launch -n') _stagecoach_offer ;;\n",
          stream);
    for (int index = 0; command_at(index); index++) {
        const command *chosen = command_at(index);
        for (int place = 0; place < offer_count_operands(chosen); place++) {
            fprintf(stream, "    '%s %d", chosen->name, place);
            print_offer(stream, offer_for_operand(chosen, place));
        }
        for (option_walk walk = {.of = chosen}; help_next_option(&walk);) {
            if (walk.current->kind == OPTION_FLAG)
                continue;
            fprintf(stream, "    '%s --%s", chosen->name, walk.current->name);
            print_offer(stream, offer_for_option(walk.current));
        }
    }
    fputs("    *) return 1 ;;\n    esac\n}\n\n", stream);
}

void completion_print_bash(FILE *stream) {
    fputs("# Completion for bash, as 'stagecoach --completion bash' prints it.\n\n"
          "_stagecoach_offer() {\n"
          "    words=${1-} paths=${2-} list=${3-} several=${4-}\n"
          "}\n\n",
          stream);
    print_options(stream);
    print_values(stream);
    fputs(walker, stream);
}
