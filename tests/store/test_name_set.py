"""A name that is wrongly taken for settled would be a marker that never fires."""

from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from reconciler.store.name_set import NameSet

FILE_NAMES = st.binary(min_size=1).filter(lambda name: b"/" not in name and b"\0" not in name)


def holding(names):
    held = NameSet()
    for name in names:
        held.add(name)
    return held


@given(st.sets(FILE_NAMES))
def test_any_names_survive_packing(names):
    unpacked = NameSet(holding(names).pack())
    assert len(unpacked) == len(names)
    assert all(name in unpacked for name in names)


def test_a_part_of_a_name_is_not_held_and_neither_is_what_a_torn_file_has_lost():
    # So many share each bucket that some are the start, the middle or the end of others there.
    names = [bytes(letters) for length in range(1, 15) for letters in product(b"ab", repeat=length)]
    packed = holding(names[::2]).pack()
    whole, torn = NameSet(packed), NameSet(packed[:-3])
    assert [name for name in names if name in whole] == names[::2]
    assert {name for name in names if name in torn} < set(names[::2])
    assert len(NameSet(packed[: len(packed) // 2])) == 0
