target_sources(stagecoach_objects PRIVATE
    families/architecture.c families/bert.c families/gpt2.c families/llama.c families/parts.c
    families/settings.c families/t5.c families/t5_config.c)
target_sources(stagecoach_objects PRIVATE
    export.c extras.c freeze.c heads.c language_model.c matrix_group.c new_tokens.c origin.c
    quantize.c source_config.c special_ids.c task_choice.c
    adapter/adapter.c adapter/base.c adapter/head.c adapter/peft_config.c adapter/peft_tensors.c
    adapter/targets.c adapter/weights.c)
