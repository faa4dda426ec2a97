"""The tokeniser, the comparators, the candidates and the form of records, against their twins."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cdm._core.forms.levels import TRAITS, Levels, Weighing
from cdm._core.rows.dependence import Evidence, together
from cdm._core.rows.postings import Postings
from cdm._core.text.comparators import Comparer
from cdm._core.text.packing import Packer
from cdm._core.text.records import FLAGS, KINDS, Records
from cdm._core.text.tokeniser import WORD, Texts
from cdm._engine import sinks
from cdm._engine.scores import Compiled

from reference import records as reference

# Any text, and text from so few characters that every rule about marks and likeness comes up.
TEXTS = st.text() | st.text("ab01Z .-'/+#,éж東", max_size=30)
WORDS = st.text("abc1", min_size=1, max_size=9) | st.sampled_from(["ltd", "limited", "東", "é"])
CELLS = st.lists(WORDS, max_size=4).map(" ".join) | TEXTS
SEEDS = st.integers(0, 2**32)
KIND_NAMES = ["text", "text", "code", "category", "number", "date", "position", "vector"]
WIDTHS = {"number": 1, "date": 4, "position": 3, "vector": 3}
STEPS, UNIT = np.array([1, 1, 1, 1, 0.8, 1.4, 1.2, 0.2]), 3.0


def in_the_core(texts, threads=2):
    return Texts(list(texts), threads)


def cut(texts, skipped=None):
    skips = np.zeros(len(texts) + 1, np.int64), np.empty(0, WORD)
    return in_the_core(texts).words(*(cut(skipped)[1:3] if skipped else skips))


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=8))
@example([("O'Neil SD-6100 12/b 1.10 -1 A- c++, 007 x-", "007"), ("020 0123", "")])
@example([(" ".join(f"w{i}" for i in range(300)), "w7"), ("x" * 300, "")])
def test_words(both):
    texts, skipped = [own[0] for own in both], [own[1] for own in both]
    values, word_starts, words, letter_starts, letters = cut(texts, skipped)
    for i, expected in enumerate(map(reference.cut, texts, skipped)):
        own, spelt = words[word_starts[i] : word_starts[i + 1]], letters[letter_starts[i] :]
        assert values[i] == expected.value
        assert own["hash"].tolist() == list(map(reference.hashed, expected.words))
        assert bytes(spelt[: letter_starts[i + 1] - letter_starts[i]]) == expected.letters
        for word, text in zip(own, expected.words if expected.letters else (), strict=False):
            assert bytes(spelt[word["start"] :][: word["length"]]) == reference._letters(text)


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=6), st.data())
def test_some_records_have_the_values_of_their_rows(rows, data):
    fields = []
    for texts in zip(*rows, strict=True):
        count, codes = len(texts), np.arange(len(texts), dtype=np.int32)
        fields.append((*cut(list(texts)), np.ones(count, "f4"), np.empty((count, 0)), codes))
    some = np.array(data.draw(st.lists(st.integers(0, len(rows) - 1))), np.int64)
    expected = [[reference.cut(rows[i][f], "").value for i in some] for f in (1, 0)]
    words = [[own for text in row for own in reference.cut(text, "").words] for row in rows]
    pairs = np.column_stack([some, some[::-1]])
    shared = [reference.shared_words(words[a], words[b]) for a, b in pairs]
    packer = Packer(fields, len(rows), 2)
    for records in (Records(*packer.separate(), 2), packer.sharing()):
        assert records.take(some).values(np.array([1, 0]), 2).tolist() == expected
        assert records.shared_words(pairs, 2).tolist() == shared


@given(st.lists(TEXTS, max_size=8))
def test_hashes_of_whole_texts(texts):
    assert in_the_core(texts).hashes().tolist() == list(map(reference.whole_hash, texts))


@given(st.lists(TEXTS, max_size=8))
def test_grams(texts):
    starts, hashes = in_the_core(texts).grams()
    for i, text in enumerate(texts):
        assert hashes[starts[i] : starts[i + 1]].tolist() == reference.grams(text)


def weigh(hashes):
    return 1 + hashes % 8 / 2, hashes % 3 > 0


def chance_of(values):
    return 2.0 ** -(values // 2 % 9 + 1.0)


def numbers_for(kind, rng):
    if kind == "date":
        return [10 ** rng.uniform(-4, 0.5), *rng.integers(1, 3, 3)]
    numbers = rng.normal(size=WIDTHS.get(kind, 0))
    return (
        numbers / np.linalg.norm(numbers)
        if kind == "vector"
        else numbers * 10 ** rng.uniform(-3, 0)
    )


def packed(rows):
    return packer_of(rows).separate()


def packer_of(rows):
    fields = []
    for column in zip(*rows, strict=True):
        values, word_starts, words, *letters = cut([text for text, _ in column])
        words["weight"], rare = weigh(words["hash"])
        words["flags"] |= (rare * FLAGS["rare"]).astype(np.uint16)
        numbers, codes = (
            np.array([own for _, own in column], float),
            np.arange(len(rows), dtype="i4"),
        )
        fields.append(
            (values, word_starts, words, *letters, chance_of(values).astype("f4"), numbers, codes)
        )
    return Packer(fields, len(rows), 2)


def model_for(rng, n):
    linked = np.sort(rng.permutation(n)[:5]).astype(np.int32)
    rates = (rng.random((70, 70, 3)) * (rng.random((70, 70, 1)) < 0.5)).astype(np.float32)
    agreement = rng.uniform(0.01, 1, (n, 14)), rng.uniform(0.01, 1, (n, 14)), linked, rates
    scalars = dict(
        zip(["shift", "offset", "knee", "gain", "lift"], rng.uniform(1, 4, 5), strict=True)
    )
    return agreement, SimpleNamespace(
        **scalars,
        unit=UNIT,
        prior_log_odds=-5.0,
        shares=rng.random(n),
        keys=np.arange(n) == rng.integers(2, 8 * n),
        households=SimpleNamespace(field=rng.choice([-1, 5]), most_log_odds=1.0),
        weights=rng.random(len(TRAITS)),
        corrections=rng.normal(size=len(TRAITS)),
        terms=0.3 * rng.normal(size=(n, 16)),
    )


@given(st.lists(CELLS, min_size=3, max_size=8), SEEDS)
@example(["acme ltd 12", "acme limited 13", "acne ltd 12", "ac me", "12 acme", "a ltd", ""], 0)
@example(["19770913", "19770931", "0419770913", "19780814", "1977"], 1)
@example(["international business", "internatoinal buisness", "intrenationol b", "x " * 30], 2)
def test_comparators_and_scores(texts, seed):
    rng, n = np.random.default_rng(seed), len(KIND_NAMES)
    texts = np.array([*texts, texts[0][1:], ""], object)
    rows = [[(rng.choice(texts), numbers_for(kind, rng)) for kind in KIND_NAMES] for _ in range(6)]
    rows[0] = [(text if f == 3 else "", numbers) for f, (text, numbers) in enumerate(rows[1])]
    records = packer_of(rows).sharing() if seed % 2 else Records(*packed(rows), n)
    relevance = rng.random(n)
    kinds = np.array([KINDS[kind] for kind in KIND_NAMES], np.int32)
    comparer, (agreement, overall) = (
        Comparer(records, records, kinds, STEPS, relevance, UNIT),
        model_for(rng, n),
    )
    pairs = np.argwhere(np.ones((6, 6))).copy()
    levels, likeness, chances, sums = comparer.outcomes(pairs, 2)
    nats = Evidence(*agreement).of(levels, chances, 2)
    stored = Weighing(overall).of(levels, likeness, sums, nats, 2)[0]
    scores = sinks.matrix(Compiled(Levels(comparer, Evidence(*agreement), overall), np.dtype("f8")))
    for p, (i, j) in enumerate(pairs):
        settings = KIND_NAMES, STEPS, relevance, UNIT, lambda word: weigh(reference.hashed(word))
        outcomes, totals = reference.compare(rows[i], rows[j], *settings, chance_of)
        own_levels, own_likeness, own_chances = zip(*outcomes, strict=True)
        assert levels[p].tolist() == list(own_levels)
        evidence = reference.nats(own_levels, own_chances, *agreement)
        score = reference.score(own_levels, own_likeness, totals, evidence, overall)
        for found, expected in [
            (likeness[p], own_likeness),
            (chances[p], own_chances),
            (sums[p], totals),
            (nats[p], evidence),
            ([stored[p], scores[i, j]], score),
        ]:
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(scores, scores.T, atol=1e-9)


@given(SEEDS)
def test_levels_that_come_together(seed):
    rng = np.random.default_rng(seed)
    levels, nats = (
        rng.integers(14, size=(40, 3), dtype="u1"),
        rng.integers(-3, 4, (40, 3)).astype("f4"),
    )
    given_pairs = levels, nats, rng.integers(-4, 5, 40).astype("f4"), rng.random(40, "f4")
    for found, counts in zip(together(*given_pairs), reference.together(*given_pairs), strict=True):
        expected = np.zeros((42, 42))
        for place, count in counts.items():
            expected[place] = count
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@given(st.lists(st.dictionaries(st.integers(0, 20), st.integers(1, 255)), min_size=1, max_size=9))
def test_postings_find_the_closest_by_their_keys(rows):
    keys = (
        np.cumsum([0, *map(len, rows)]),
        np.array([key for row in rows for key in row], np.uint32),
        np.array([weight for row in rows for weight in row.values()], np.uint8),
    )
    everyone, found = np.arange(len(rows)), np.empty((len(rows), 3), np.int32)
    Postings(*keys, 8, 2).nearest(*keys, everyone, everyone, everyone, 1000, found, 2)
    for i, row in enumerate(rows):
        closeness = np.array([*reference.closeness_by_keys(row, rows), 0, 0, 0])
        closeness[i] = 0
        np.testing.assert_allclose(closeness[found[i]], np.sort(closeness)[::-1][:3], rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "near", "far"),
    [("text", "dsc w55 kamera", "lens cap"), ("code", "9dscw55camera", "7654321")],
)
def test_keys_survive_a_slip(kind, near, far):
    rows = [[(text, [])] for text in ("dscw55 camera", near, far)]
    starts, hashes, _ = Records(*packed(rows), 1).keys(np.array([KINDS[kind]], "i4"), np.ones(1), 1)
    own, of_near, of_far = map(set, np.split(hashes, starts[1:-1]))
    assert own & of_near
    assert not own & of_far


@given(st.integers(0, 400), st.integers(0, 255))
def test_a_damaged_record_is_refused_or_read_within_bounds(place, byte):
    starts, units = packed(
        [[("ada lovelace", []), ("1815", [1.0])], [("ada king", []), ("", [0.0])]]
    )
    units.view(np.uint8)[place % units.nbytes] = byte
    try:
        records = Records(starts, units, 2)
    except ValueError:
        return
    comparer = Comparer(records, records, np.array([0, 3], "i4"), np.ones(2), np.ones(2), 1.0)
    assert comparer.outcomes(np.array([[0, 1], [0, 0]]), 1)[0].max() <= reference.MISSING


def test_a_cell_outside_its_record_is_refused():
    starts, units = packed([[("ada", [])]])
    units.view(np.uint32)[1] = len(units)
    with pytest.raises(ValueError, match="Record 0 is damaged"):
        Records(starts, units, 1)
