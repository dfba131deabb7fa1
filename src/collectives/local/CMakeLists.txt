target_sources(stagecoach_objects PRIVATE launch.c ring_buffer.c shared_segment.c transport.c)
