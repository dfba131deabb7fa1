target_sources(stagecoach_objects PRIVATE
    attention.c dispatch.c isa.c reduction.c rows.c sliced_matmul.c sliced_softmax.c
    sets/portable.c bf16/matmul.c)

# Only these files are built for a newer processor, and isa.c checks before any of them runs.
function(stc_add_instruction_set name)
    target_sources(stagecoach_objects PRIVATE sets/${name}.c)
    set_source_files_properties(sets/${name}.c TARGET_DIRECTORY stagecoach_objects
        PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
    # Skylake and its heirs do not cache the decoded instructions around a jump that touches a
    # 32-byte boundary. Where one happened to fall there, the matmul lost a tenth of its speed.
    set(padding -mbranches-within-32B-boundaries)
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
        set(padding -Wa,${padding})
    endif()
    include(CheckCCompilerFlag)
    check_c_compiler_flag(${padding} STC_CAN_PAD_JUMPS)
    if(NOT STC_CAN_PAD_JUMPS)
        unset(padding)
    endif()
    stc_add_instruction_set(avx2 -mavx2 -mfma ${padding})
    stc_add_instruction_set(avx512 -mavx512f -mfma ${padding})
    target_sources(stagecoach_objects PRIVATE bf16/avx512.c)
    set_source_files_properties(bf16/avx512.c TARGET_DIRECTORY stagecoach_objects
        PROPERTIES COMPILE_OPTIONS "-mavx512bw;-mavx512vl;-mavx512bf16")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    stc_add_instruction_set(neon)
endif()
