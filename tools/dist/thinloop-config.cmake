# Defines thinloop::thinloop, the shared library, and thinloop::static; and for the simulator,
# thinloop::sim and thinloop::sim_static. The component "tls" adds thinloop::tls and
# thinloop::tls_static. OpenSSL is looked for only if that is asked for.
get_filename_component(_thinloop_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET thinloop::thinloop)
  add_library(thinloop::thinloop SHARED IMPORTED)
  set_target_properties(thinloop::thinloop PROPERTIES
    IMPORTED_LOCATION "${_thinloop_prefix}/lib/libthinloop.so.@VERSION@"
    INTERFACE_INCLUDE_DIRECTORIES "${_thinloop_prefix}/include")

  add_library(thinloop::static STATIC IMPORTED)
  set_target_properties(thinloop::static PROPERTIES
    IMPORTED_LOCATION "${_thinloop_prefix}/lib/libthinloop.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_thinloop_prefix}/include"
    INTERFACE_LINK_LIBRARIES "uring;-pthread")

  add_library(thinloop::sim SHARED IMPORTED)
  set_target_properties(thinloop::sim PROPERTIES
    IMPORTED_LOCATION "${_thinloop_prefix}/lib/libthinloop-sim.so.@VERSION@"
    INTERFACE_LINK_LIBRARIES thinloop::thinloop)

  add_library(thinloop::sim_static STATIC IMPORTED)
  set_target_properties(thinloop::sim_static PROPERTIES
    IMPORTED_LOCATION "${_thinloop_prefix}/lib/libthinloop-sim.a"
    INTERFACE_LINK_LIBRARIES thinloop::static)
endif()
set(thinloop_sim_FOUND TRUE)

list(FIND thinloop_FIND_COMPONENTS tls _thinloop_tls_index)
if(_thinloop_tls_index GREATER -1)
  set(thinloop_tls_FOUND FALSE)
  set(_thinloop_why "This thinloop has no TLS, because it was built without OpenSSL.")
  include("${CMAKE_CURRENT_LIST_DIR}/thinloop-tls.cmake" OPTIONAL)
  if(thinloop_FIND_REQUIRED_tls AND NOT thinloop_tls_FOUND)
    set(thinloop_FOUND FALSE)
    set(thinloop_NOT_FOUND_MESSAGE "${_thinloop_why}")
  endif()
endif()

foreach(_thinloop_component IN LISTS thinloop_FIND_COMPONENTS)
  if(thinloop_FIND_REQUIRED_${_thinloop_component} AND NOT _thinloop_component MATCHES "^(sim|tls)$")
    set(thinloop_FOUND FALSE)
    set(thinloop_NOT_FOUND_MESSAGE "thinloop has no component \"${_thinloop_component}\".")
  endif()
endforeach()

unset(_thinloop_prefix)
unset(_thinloop_tls_index)
unset(_thinloop_why)
