from hypothesis import given
from hypothesis import strategies as st

from reconciler.core.notices import Notice
from reconciler.people.telegram.layout import bundle, fit

TEXTS = st.tuples(st.sampled_from(["a", "한", "🎉", "줄\n"]), st.integers(0, 3000)).map(lambda pair: pair[0] * pair[1])


def notices(texts):
    return [Notice(id=str(n), topic="completion", subject=f"<{n}>", text=f"<{n}> {t}") for n, t in enumerate(texts)]


@given(st.lists(TEXTS, min_size=1, max_size=60))
def test_a_bundle_fits_and_names_exactly_the_notices_that_it_takes(texts):
    text, taken = bundle(notices(texts))

    assert len(text.encode("utf-16-le")) <= 2 * 4096
    assert [text.count(f"<{n}>") for n in range(len(texts))] == [1] * taken + [0] * (len(texts) - taken)
    assert taken > 0


def test_sixteen_long_summaries_give_way_and_their_promises_do_not():
    text, taken = bundle(notices([f"{'요약' * 300}\n- #{n} 배포" for n in range(16)]))
    assert (taken, text.count("배포")) == (16, 16)


def test_korean_counts_once_and_an_emoji_twice_and_is_never_cut_in_half():
    assert fit("한" * 4096) == "한" * 4096
    assert fit("🎉" * 2049) == "🎉" * 2047 + "…"
