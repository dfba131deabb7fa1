target_sources(stagecoach_objects PRIVATE
    config.c dataset.c json.c listing.c safetensors_read.c safetensors_write.c shuffle.c
    signature.c text.c tokenizer.c trace.c)
