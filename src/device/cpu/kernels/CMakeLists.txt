target_sources(stagecoach_objects PRIVATE dispatch.c isa.c sets/portable.c)

# Only these files are built for a newer processor, and isa.c checks before any of them runs.
function(stc_add_instruction_set name)
    target_sources(stagecoach_objects PRIVATE sets/${name}.c)
    set_source_files_properties(sets/${name}.c TARGET_DIRECTORY stagecoach_objects
        PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
    stc_add_instruction_set(avx2 -mavx2 -mfma)
    stc_add_instruction_set(avx512 -mavx512f -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    stc_add_instruction_set(neon)
endif()
