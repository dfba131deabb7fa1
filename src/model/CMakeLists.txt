target_sources(stagecoach_objects PRIVATE
    batch_norm.c callbacks.c compiled_model.c head_loss.c link.c local_parameter.c lora.c
    mesh_calls.c metric_name.c mixed_precision.c model.c parameter_id.c scope.c signature.c
    terms.c unround.c
    analysis/flops.c analysis/index_range.c analysis/row_axis.c
    batch/batch.c batch/flatten.c batch/padding_rows.c
    partition/attention.c partition/dtensor.c partition/exact.c partition/explicit.c
    partition/linear.c partition/mappings.c partition/partition.c partition/reduction.c partition/tokenwise.c
    partition/vocabulary.c)
