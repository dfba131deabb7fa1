target_sources(stagecoach_objects PRIVATE
    audit.c audit_actions.c audit_collectives.c audit_data.c audit_prefetch.c fields.c read.c
    read_events.c read_header.c write.c write_header.c)
