target_sources(stagecoach_objects PRIVATE
    batch.c batch_norm.c callbacks.c compiled_model.c flatten.c head_loss.c link.c local_parameter.c
    lora.c mesh_calls.c mixed_precision.c model.c padding_rows.c parameter_id.c scope.c signature.c
    unround.c
    analysis/flops.c analysis/index_range.c analysis/row_axis.c
    partition/attention.c partition/dtensor.c partition/exact.c partition/explicit.c
    partition/linear.c partition/mappings.c partition/partition.c partition/tokenwise.c
    partition/vocabulary.c)
