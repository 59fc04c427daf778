/* TL_HANDLER hands each form of function exactly what it asks for. */
#include <check.h>
#include <string.h>

#include "tests/compile/handler_forms.h"

#define FORMS c_forms
#include "tests/compile/handler_forms.inc"

struct received received;

static void check_form(const struct form *forms, int index)
{
    const char *parameters = forms[index].parameters;
    for (int other = 0; other < index; other++)
        ck_assert_str_ne(forms[other].parameters, parameters);

    struct payload payload = {0};
    max_align_t loop;
    tl_ctx *ctx = (tl_ctx *)&loop;
    const tl_event event = {.ready = TL_READ, .interest = TL_READ | TL_WRITE};
    received = (struct received){0};
    forms[index].handler(ctx, &payload, &event);

    ck_assert_int_eq(received.calls, 1);
    ck_assert_ptr_eq(received.payload, strchr(parameters, 'P') ? &payload : NULL);
    ck_assert_ptr_eq(received.event, strchr(parameters, 'E') ? &event : NULL);
    ck_assert_uint_eq(received.interest, strchr(parameters, 'I') ? event.interest : 0);
    ck_assert_ptr_eq(received.ctx, strchr(parameters, 'C') ? ctx : NULL);
}

START_TEST(c_function_gets_what_it_asks_for)
{
    check_form(c_forms, _i);
}
END_TEST

START_TEST(cxx_function_gets_what_it_asks_for)
{
    check_form(cxx_forms, _i);
}
END_TEST

int main(void)
{
    TCase *forms = tcase_create("forms");
    tcase_add_loop_test(forms, c_function_gets_what_it_asks_for, 0, FORM_COUNT);
    tcase_add_loop_test(forms, cxx_function_gets_what_it_asks_for, 0, FORM_COUNT);
    Suite *suite = suite_create("handler");
    suite_add_tcase(suite, forms);

    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
