"""`make install` and `make uninstall`."""
from harness import BUILD, ROOT, run


def make(*arguments):
    # Without -o it could rebuild ptop underneath the other tests.
    run("make", "-C", ROOT, "-o", "all", f"BUILD={BUILD}", *arguments)


def test_install_and_uninstall(tmp_path):
    stage = tmp_path / "a stage"
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/tools")
    root = stage / "opt/tools"
    assert run(root / "bin/ptop", "--version").stdout.startswith("ptop ")
    for name in ("man/man1/ptop.1", "bash-completion/completions/ptop", "zsh/site-functions/_ptop",
                 "fish/vendor_completions.d/ptop.fish", "ptop/themes/dark.theme"):
        assert (root / "share" / name).stat().st_size > 0

    make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/tools")
    assert [path for path in stage.rglob("*") if path.is_file()] == []
