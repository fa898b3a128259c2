import pytest

from reconciler.config.guards.excerpts import lines_that_matter

NOISE = "".join(f"tests/test_errors.py::test_failed_{number} PASSED\n" for number in range(50))


@pytest.mark.parametrize(
    "lines",
    [
        ["E assert 5 == 4", "FAILED tests/test_cart.py::test_total - assert 5 == 4"],
        ["FAIL: test_total (cart.Cart)", "AssertionError: 5 != 4"],
        ["● cart > adds up", "Expected: 4", "Received: 5"],
        ["--- FAIL: TestTotal (0.00s)", "cart_test.go:9: got 5"],
        ["error[E0308]: mismatched types"],
        ["src/cart.ts(3,7): error TS2322: Type 'string' is not assignable to type 'number'."],
        ["not ok 3 - adds up"],
        ["sh: 1: pytest: not found"],
    ],
)
def test_the_cause_is_quoted_and_not_the_last_line(lines):
    output = NOISE + "\n  ".join(lines) + "\n0 errors elsewhere\nDone in 3 s\nmake: *** [Makefile:2: test] Error 1\n"

    assert lines_that_matter(output) == tuple(lines)


def test_mocha_is_quoted_by_the_names_of_its_failures_and_not_by_its_outline():
    outline = "  errors\n    1) adds up\n\n  9 passing (1s)\n  1 failing\n\n"
    failure = "  1) cart\n       total\n         adds up:\n     Error: expected 4\n      at test/cart.js:5:8\n"

    assert lines_that_matter(outline + failure) == ("1 failing", "FAILED cart total adds up", "Error: expected 4")


def test_a_banner_takes_no_room():
    assert lines_that_matter("===== FAILURES =====\nE assert 5 == 4\n") == ("E assert 5 == 4",)


def test_many_failures_are_cut_to_the_first_and_the_last():
    found = lines_that_matter("".join(f"FAILED case {number}\n" for number in range(100)))

    assert [line.split()[-1] for line in found] == ["0", "1", "2", "3", "96", "97", "98", "99"]


def test_output_that_names_no_cause_gives_its_end():
    assert lines_that_matter("a\nb\n\nc\nd\n") == ("b", "c", "d")
