#include "tests/compile/handler_forms.h"

#define FORMS cxx_forms
#include "tests/compile/handler_forms.inc"
