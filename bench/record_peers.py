"""Splink and TF-IDF, configured for the tables of records."""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from harness import THREADS
from record_tasks import pair_f1

# The tables of people, each with the columns on which Splink blocks.
BLOCKS = {
    "fake_1000": [("first_name", "surname"), ("dob",), ("first_name",), ("surname",), ("email",)],
    "febrl2": [("soc_sec_id",), ("given_name", "surname"), ("date_of_birth",), ("postcode",)],
    "historical_50k": [
        ("first_name", "surname"),
        ("dob", "birth_place"),
        ("postcode_fake",),
        ("surname", "dob"),
        ("first_name", "dob"),
        ("surname", "birth_place"),
        ("surname", "occupation"),
    ],
    "pseudopeople_census": [
        ("first_name", "last_name"),
        ("date_of_birth",),
        ("street_number", "street_name", "first_name"),
    ],
    "rldata10000": [
        ("fname_c1", "lname_c1"),
        ("by", "bm", "bd"),
        ("lname_c1", "by"),
        ("fname_c1", "bm", "bd"),
    ],
}


# For the generated people. Each pairs few strangers.
GENERATED_BLOCKS = [
    ("first", "born"),
    ("phone",),
    ("last", "born"),
    ("street", "born"),
    ("street", "first"),
]


def by_edits(frame):
    """Splink's comparisons. Its own demo leaves out the columns that repeat others."""
    from splink.comparison_library import LevenshteinAtThresholds

    return [
        LevenshteinAtThresholds(name, [1, 2]).configure(term_frequency_adjustments=True)
        for name in frame.columns.drop(["full_name", "first_and_surname"], errors="ignore")
    ]


def for_households():
    """All that a household shares is one comparison. Apart, they make Splink's F1 under 0.5."""
    from splink.comparison_library import CustomComparison, LevenshteinAtThresholds

    levels = [
        "phone_l = phone_r OR street_l = street_r",
        "levenshtein(phone_l, phone_r) <= 2 OR levenshtein(street_l, street_r) <= 2",
        "levenshtein(last_l, last_r) <= 2",
        "ELSE",
    ]
    gaps = {"sql_condition": "coalesce(phone_l, street_l, last_l) IS NULL", "is_null_level": True}
    return [
        LevenshteinAtThresholds("first", [1, 2]).configure(term_frequency_adjustments=True),
        LevenshteinAtThresholds("born", [1, 2]),
        CustomComparison([gaps, *({"sql_condition": own} for own in levels)], "home"),
    ]


def as_in_its_demo():
    """The comparisons of Splink's demo for `historical_50k`."""
    from splink import comparison_library as library

    return [
        library.ForenameSurnameComparison(
            "first_name", "surname", forename_surname_concat_col_name="first_and_surname"
        ),
        library.DateOfBirthComparison("dob", input_is_string=True),
        library.PostcodeComparison("postcode_fake"),
        *(
            library.ExactMatch(name).configure(term_frequency_adjustments=True)
            for name in ("birth_place", "occupation")
        ),
    ]


def _start(name, length):
    return f"substr({name}, 1, {length})"


# And that demo's other settings, as `splink_groups` takes them.
DEMO_BLOCKS = [
    (_start("first_name", 3), _start("surname", 4)),
    (_start("first_name", 2), _start("surname", 2), _start("dob", 4)),
    *(("dob", other) for other in ("first_name", "surname", "birth_place")),
    *(("postcode_fake", other) for other in ("first_name", "surname")),
    *((_start("postcode_fake", 3), other) for other in ("first_name", "surname", "dob")),
]
DEMO_OPTIONS = {"training": [("first_name", "surname"), ("dob",)], "sampled": 1e7, "cut": 0.95}


def splink_linker(frame, entities, blocks, comparisons, training=None, sampled=1e6):
    """It is told the true share of matches. By default it trains on the first two blocks."""
    import splink

    sizes, n_rows = np.bincount(entities), len(frame)
    settings = splink.SettingsCreator(
        link_type="dedupe_only",
        probability_two_random_records_match=float(sizes @ (sizes - 1)) / n_rows**2,
        blocking_rules_to_generate_predictions=[splink.block_on(*key) for key in blocks],
        comparisons=comparisons,
        retain_matching_columns=False,
    )
    backend = splink.DuckDBAPI()
    backend._con.execute(f"SET threads = {THREADS}")
    table = backend.register(frame.assign(unique_id=np.arange(n_rows)))
    linker = splink.Linker(table, settings, log_level=None)
    with warnings.catch_warnings(action="ignore"):
        linker.training.estimate_u_using_random_sampling(max_pairs=sampled)
        for key in training or blocks[:2]:
            linker.training.estimate_parameters_using_expectation_maximisation(
                splink.block_on(*key), estimate_without_term_frequencies=True
            )
    return linker


def splink_groups(*arguments, cut=0.5, **options):
    linker = splink_linker(*arguments, **options)
    pairs = linker.inference.predict(cut)
    found = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, cut)
    return found.as_pandas_dataframe().sort_values("unique_id")["cluster_id"].to_numpy()


def components(n_rows, left, right):
    links = sparse.coo_array((np.ones(len(left)), (left, right)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1]


def at_the_best_threshold(task, left, right, scores, thresholds):
    """The peers are given the threshold that the truth shows to be best."""
    n_rows = len(task.entities)
    found = (components(n_rows, left[scores > own], right[scores > own]) for own in thresholds)
    return max(pair_f1(task.entities, labels) for labels in found)


def by_splink(task, blocks):
    linker = splink_linker(task.rows, task.entities, blocks, by_edits(task.rows))
    pairs = linker.inference.predict(0.01).as_pandas_dataframe()
    columns = (pairs[own].to_numpy() for own in ("unique_id_l", "unique_id_r", "match_weight"))
    return at_the_best_threshold(task, *columns, range(-6, 25))


def by_tfidf(task):
    texts = task.rows.fillna("").agg(" ".join, axis=1)
    rows = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32).fit_transform(
        texts
    )
    close = sp_matmul_topn(rows, rows.T.tocsr(), 20, threshold=0.3, n_threads=THREADS).tocoo()
    return at_the_best_threshold(task, close.row, close.col, close.data, np.arange(0.3, 1, 0.025))
