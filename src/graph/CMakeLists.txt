target_sources(stagecoach_objects PRIVATE
    arena.c autograd.c caller.c eager.c graph.c keys.c order.c sum.c tensor.c view.c)
