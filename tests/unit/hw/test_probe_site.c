#include "hw/probes/probe_site.h"
#include "support/unit.h"

static void an_offset_leads_to_the_start_of_its_function(void **state)
{
    probe_site_list sites = {0};
    assert_true(probe_sites_resolve("/proc/self/exe:probe_sites_resolve", NULL, &sites, NULL));
    struct probe_site named = sites.items[0];
    assert_true(probe_sites_add_offset(named.path, named.offset + 5, NULL, &sites, NULL));
    assert_int_equal(sites.count, 2);
    assert_int_equal(sites.items[1].offset, named.offset);
    assert_string_equal(sites.items[1].name, "probe_sites_resolve");

    struct error error;
    assert_false(probe_sites_add_offset(named.path, 1, NULL, &sites, &error));
    assert_contains(error.text, "no function at offset");
    probe_sites_free(&sites);
}

static void a_library_is_found_without_a_target(void **state)
{
    probe_site_list sites = {0};
    assert_true(probe_sites_resolve("c:getppid", NULL, &sites, NULL));
    assert_int_equal(sites.count, 1);
    assert_contains(sites.items[0].path, "/libc");
    probe_sites_free(&sites);
}

static void a_kernel_without_kprobes_is_named_as_the_cause(void **state)
{
    probe_site_list sites = {0};
    assert_true(probe_sites_resolve("p::vfs_read", NULL, &sites, NULL));
    assert_string_equal(sites.items[0].name, "vfs_read");
    struct perf_event_attr attr;
    struct error error;
    assert_false(
        probe_site_attr(&(struct kernel){.sysfs = "/missing"}, sites.items, false, &attr, &error));
    assert_contains(error.text, "CONFIG_KPROBE_EVENTS");
    probe_sites_free(&sites);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_offset_leads_to_the_start_of_its_function),
        cmocka_unit_test(a_library_is_found_without_a_target),
        cmocka_unit_test(a_kernel_without_kprobes_is_named_as_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
