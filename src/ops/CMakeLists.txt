target_sources(stagecoach_objects PRIVATE
    activation.c arithmetic.c attention.c channel_norm.c convolution.c cross_entropy.c dropout.c
    embedding.c exact_sum.c linear.c norm.c pieces.c pointwise_loss.c rope.c rules.c slice.c
    store_rows.c totals.c update.c window.c)
