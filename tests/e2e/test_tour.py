"""The keys of docs/tour.md show what it says."""
from harness import ROOT, run
from harness.terminal import ptop_screen


def test_the_keys_of_the_tour(tmp_path):
    orders = tmp_path / "orders"
    run("gcc", "-O2", "-g", "-o", orders, ROOT / "tests/programs/orders.c")
    with ptop_screen(orders, size=(100, 40)) as screen:
        screen.wait_for(r"^› *[6-9]\d\.\d%.*libc")
        screen.wait_for(r"\d{3} samples")
        screen.press("Home", "Enter")
        screen.wait_for("centre")
        screen.press("r")
        screen.wait_for(r"(?s)sscanf.*read_price.* main ")
        screen.press("r", "Escape")
        screen.wait_for_no("centre|inverted")
        screen.press("3")
        screen.wait_for(r"(?s)read_price.*sum_orders.*% total")
        screen.press("O")
        screen.wait_for("4999950000")
        screen.press("q")
        assert screen.exit_status() == 0
