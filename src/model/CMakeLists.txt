target_sources(stagecoach_objects PRIVATE
    batch.c batch_norm.c callbacks.c compiled_model.c flops.c head_loss.c index_range.c link.c lora.c
    mixed_precision.c model.c parameter_id.c row_axis.c scope.c signature.c unround.c)
