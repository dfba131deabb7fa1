target_sources(stagecoach_objects PRIVATE
    activation.c arithmetic.c attention.c dropout.c embedding.c exact_sum.c linear.c norm.c pieces.c
    rope.c rules.c slice.c store_rows.c totals.c update.c window.c
    image/channel_norm.c image/convolution.c
    loss/cross_entropy.c loss/pointwise_loss.c)
