target_sources(stagecoach_objects PRIVATE anchors.c chat.c dropped.c encode.c families.c files.c
                                          layout.c markers.c render.c replies.c request.c tags.c)
