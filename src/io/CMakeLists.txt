target_sources(stagecoach_objects PRIVATE
    config.c draft.c json.c json_gauge.c safetensors_bind.c safetensors_header.c
    safetensors_read.c safetensors_write.c schedule_csv.c signature.c stored_dtype.c text.c weight_index.c)
add_subdirectory(data)
add_subdirectory(hub)
add_subdirectory(saved)
add_subdirectory(tokenizer)
add_subdirectory(trace)
