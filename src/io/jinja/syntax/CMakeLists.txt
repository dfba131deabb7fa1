target_sources(stagecoach_objects PRIVATE expressions.c lexer.c literals.c parser.c scopes.c
    statements.c)
