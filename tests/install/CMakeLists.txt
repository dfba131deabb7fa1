foreach(module stagecoach_mpi stagecoach_cudnn stagecoach_arrow)
    if(TARGET ${module})
        list(APPEND modules $<TARGET_FILE:${module}>)
    endif()
endforeach()
add_test(NAME exports
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-exports $<TARGET_FILE:stagecoach_shared> ${modules})

if(NOT STC_INSTALL)
    return()
endif()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
stc_add_installed_test(install ${here}/use-prefix ${CMAKE_INSTALL_LIBDIR})
stc_add_installed_test(man_page ${here}/read-man-page)
stc_add_installed_test(completion ${here}/press-tab)

# scripts/check-packages also builds and runs this project, which takes as long as the library does.
add_test(NAME fetch_content COMMAND ${CMAKE_COMMAND} -S ${here}/parent -B parent -G ${CMAKE_GENERATOR}
    -DFETCHCONTENT_SOURCE_DIR_STAGECOACH=${PROJECT_SOURCE_DIR} -DURL=unused -DSTC_CUDA=OFF -DSTC_MPI=OFF)
