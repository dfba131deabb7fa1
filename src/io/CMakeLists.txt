target_sources(stagecoach_objects PRIVATE
    config.c draft.c json.c safetensors_read.c safetensors_write.c signature.c trace.c)
add_subdirectory(data)
add_subdirectory(tokenizer)
