#include "support/unit.h"

#include "ui/theme/colours.h"

static int shown(int colour, int inherited)
{
    return colour == COLOUR_INHERIT ? inherited : colour;
}

static void assert_readable(const struct theme *theme, int count)
{
    struct style text = theme->styles[ROLE_TEXT];
    for (enum role role = 0; role < ROLE_FLAME; role++) {
        int ink = shown(theme->styles[role].foreground, text.foreground);
        int paper = shown(theme->styles[role].background, text.background);
        if (ink >= count || paper >= count || (ink == paper && ink != COLOUR_DEFAULT))
            fail_msg("%s: role %d is %d on %d with %d colours", theme->name, role, ink, paper,
                     count);
    }
    struct style selection = theme->styles[ROLE_SELECTION];
    assert_true(selection.attributes & STYLE_REVERSE ||
                shown(selection.background, text.background) != text.background);
}

static void every_theme_is_readable_with_8_and_256_colours(void **state)
{
    struct string_pool names = {0};
    theme_list(&names);
    assert_true(names.strings.count >= 8);
    vec_for_each (name, &names.strings) {
        for (int count = 8; count <= 256; count *= 32) {
            struct theme theme;
            assert_true(theme_load(*name, &theme, NULL));
            colours_fit(&theme, count);
            assert_readable(&theme, count);
        }
    }
    string_pool_free(&names);
}

static void an_unknown_theme_gives_the_default_and_the_choices(void **state)
{
    struct theme theme;
    struct error error;
    assert_false(theme_load("drak", &theme, &error));
    assert_string_equal(theme.name, "default");
    assert_contains(error.text, "dark");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_theme_is_readable_with_8_and_256_colours),
        cmocka_unit_test(an_unknown_theme_gives_the_default_and_the_choices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
