# Defines thinloop::thinloop, the shared library, and thinloop::static.
if(TARGET thinloop::thinloop)
  return()
endif()

get_filename_component(_thinloop_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(thinloop::thinloop SHARED IMPORTED)
set_target_properties(thinloop::thinloop PROPERTIES
  IMPORTED_LOCATION "${_thinloop_prefix}/lib/libthinloop.so.@VERSION@"
  INTERFACE_INCLUDE_DIRECTORIES "${_thinloop_prefix}/include")

add_library(thinloop::static STATIC IMPORTED)
set_target_properties(thinloop::static PROPERTIES
  IMPORTED_LOCATION "${_thinloop_prefix}/lib/libthinloop.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_thinloop_prefix}/include"
  INTERFACE_LINK_LIBRARIES "uring;-pthread")

unset(_thinloop_prefix)
