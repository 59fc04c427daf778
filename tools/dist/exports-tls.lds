/* What libthinloop-tls exports. A node that has been released never gains or loses a name. */
THINLOOP_TLS_1.1 {
global:
    tl_tls_alpn;
    tl_tls_filter;
    tl_tls_new;
    tl_tls_release;
    tl_tls_replace;
    tl_tls_ssl;
local:
    *;
};
