# The component "tls", for thinloop-config.cmake to include. It sets thinloop_tls_FOUND, or else
# says why not in _thinloop_why.
find_package(OpenSSL 3 QUIET)
if(NOT OPENSSL_FOUND)
  set(_thinloop_why "thinloop's TLS needs OpenSSL 3 (Debian: libssl-dev), which was not found.")
  return()
endif()

set(thinloop_tls_FOUND TRUE)
if(TARGET thinloop::tls)
  return()
endif()

add_library(thinloop::tls SHARED IMPORTED)
set_target_properties(thinloop::tls PROPERTIES
  IMPORTED_LOCATION "${_thinloop_prefix}/lib/libthinloop-tls.so.@VERSION@"
  INTERFACE_LINK_LIBRARIES thinloop::thinloop)

add_library(thinloop::tls_static STATIC IMPORTED)
set_target_properties(thinloop::tls_static PROPERTIES
  IMPORTED_LOCATION "${_thinloop_prefix}/lib/libthinloop-tls.a"
  INTERFACE_LINK_LIBRARIES "thinloop::static;OpenSSL::SSL;OpenSSL::Crypto")
