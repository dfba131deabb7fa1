target_sources(stagecoach_objects PRIVATE
    cache.c curl.c digest.c download.c http.c hub.c library.c name.c partial_blob.c remote.c
    settings.c)

# Only libcurl's headers: it is loaded when it is first needed.
target_include_directories(stagecoach_objects SYSTEM PRIVATE ${STC_CURL_INCLUDE_DIRS})
