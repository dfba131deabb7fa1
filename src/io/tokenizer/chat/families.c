#include "io/tokenizer/chat/families.h"

#include <string.h>

static const stc_chat_family families[] = {
    {
        .name = "chatml",
        .header = "<|im_start|>assistant\n",
        .end_of_turn = "<|im_end|>",
        .markers = {"<|im_start|>", "<|im_end|>"},
        .template =
            "{% for message in messages %}"
            "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>' + "
            "'\\n' }}"
            "{% endfor %}"
            "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}",
    },
    {
        .name = "llama3",
        .header = "<|start_header_id|>assistant<|end_header_id|>\n\n",
        .end_of_turn = "<|eot_id|>",
        .markers = {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
        .template = "{{ bos_token }}{% for turn in messages %}"
                    "{{ '<|start_header_id|>' + turn.role + '<|end_header_id|>\\n\\n' }}"
                    "{{ turn.content | trim }}<|eot_id|>"
                    "{% endfor %}{% if add_generation_prompt %}"
                    "{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}{% endif %}",
    },
};

const stc_chat_family *stc_chat_family_named(const char *name) {
    for (int index = 0; index < STC_COUNT(families); index++)
        if (strcmp(families[index].name, name) == 0)
            return &families[index];
    return NULL;
}

const stc_chat_family *stc_chat_family_of(const stc_chat_layout *layout) {
    for (int index = 0; index < STC_COUNT(families) && layout->end_of_turn; index++)
        if (stc_view_starts_with(layout->header, stc_view_of(families[index].header)) &&
            strcmp(layout->end_of_turn, families[index].end_of_turn) == 0)
            return &families[index];
    return NULL;
}
