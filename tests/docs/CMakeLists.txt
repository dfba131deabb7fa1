if(NOT STC_INSTALL)
    return()
endif()

stc_add_installed_test(docs ${CMAKE_CURRENT_SOURCE_DIR}/run-pages ${CMAKE_INSTALL_LIBDIR})
stc_add_installed_test(docs_mistakes ${CMAKE_CURRENT_SOURCE_DIR}/try-mistakes ${CMAKE_INSTALL_LIBDIR})
add_test(NAME docs_names COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-names)
