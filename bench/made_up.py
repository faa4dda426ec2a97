"""Generated tables with known duplicates: people in households, firms, and a catalogue."""

import numpy as np
import pandas as pd

_FIRST_BIRTH = np.datetime64("1935-01-01")
_ONSETS = [*"bcdfghjklmnprstvw", "br", "ch", "gr", "sh", "st", "tr", ""]
_VOWELS = [*"aeiouaei", "ea", "ou", "y"]
_CODAS = [*"lnrstdm", "ck", "ng", "", "", "", ""]


def vocabulary(rng, count, syllables=(2, 3)):
    found = {}
    while len(found) < count:
        parts = [rng.choice(own, (count, max(syllables))) for own in (_ONSETS, _VOWELS, _CODAS)]
        spelt = np.char.add(np.char.add(*parts[:2]), parts[2])
        sizes = rng.choice(syllables, count)
        found |= dict.fromkeys("".join(own[:size]) for own, size in zip(spelt, sizes, strict=True))
    return np.array(list(found)[:count], object)


def skewed(rng, pool, count):
    """As names are: a few are very common."""
    shares = 1 / (np.arange(len(pool)) + 5)
    return rng.choice(pool, count, p=shares / shares.sum())


def mistyped(rng, text):
    at, letter = rng.integers(max(len(text) - 1, 1)), rng.choice(list(text))
    return [
        text[:at] + letter + text[at:],
        text[:at] + text[at + 1 :],
        text[:at] + letter + text[at + 1 :],
        text[:at] + text[at : at + 2][::-1] + text[at + 2 :],
    ][rng.integers(4)]


def with_duplicates(rng, rows, share, spoil):
    """Some rows again, once or a few times, as ``spoil`` rewrites them; and each row's entity."""
    chosen = np.flatnonzero(rng.random(len(rows)) < share)
    copies = chosen.repeat(rng.geometric(0.75, len(chosen)))
    spoilt = pd.DataFrame([spoil(own) for own in rows.iloc[copies].to_dict("records")])
    return pd.concat([rows, spoilt], ignore_index=True), np.r_[: len(rows), copies]


def people(count, share=0.2, noise=0.15, seed=0, careless=0.0):
    """A third of them share a household. A copy has slips, gaps, and now and then a new home.

    The ``careless`` share of the copies have twice as many slips and gaps.
    """
    rng = np.random.default_rng(seed)
    home = np.where(rng.random(count) < 0.3, rng.integers(count, size=count), np.arange(count))
    roads, towns = vocabulary(rng, count // 4 + 20), vocabulary(rng, count // 200 + 20)

    def streets(n):
        kinds = rng.choice([" road", " street", " lane", " avenue"], n).astype(object)
        return (
            rng.integers(1, 300, n).astype(str).astype(object) + " " + skewed(rng, roads, n) + kinds
        )

    rows = pd.DataFrame(
        {
            "first": skewed(rng, vocabulary(rng, min(count // 2 + 200, 5000), (1, 2, 2)), count),
            "last": skewed(rng, vocabulary(rng, min(count + 1000, 100_000)), count)[home],
            "born": (_FIRST_BIRTH + rng.integers(27_000, size=count).astype("m8[D]")).astype(str),
            "street": streets(count)[home],
            "town": skewed(rng, towns, count)[home],
            "phone": rng.integers(2 * 10**9, 10**10, count).astype(str)[home],
        }
    )
    moves = iter(zip(streets(3 * count), skewed(rng, towns, 3 * count), strict=True))

    def spoil(row):
        if rng.random() < noise / 2:
            row["street"], row["town"] = next(moves)
        care = 0.5 if careless and rng.random() < careless else 1
        for name, draw in zip(row, care * rng.random(len(row)), strict=True):
            if draw < noise:
                row[name] = None if draw < noise / 3 else mistyped(rng, row[name])
        return row

    return with_duplicates(rng, rows, share, spoil)


def firms(count, share=0.2, seed=0):
    """Names alone. A few families differ only in a number or a place."""
    rng = np.random.default_rng(seed)
    trades = np.array(["", "", " holdings", " foods", " energy", " bank", " motors"], object)
    forms = {"ltd": "limited", "inc": "incorporated", "corp": "corporation", "co": "company"}
    names = vocabulary(rng, count, (2, 2, 3)) + rng.choice(trades, count)
    second = rng.random(count) < 0.4
    names[second] = skewed(rng, vocabulary(rng, 200), second.sum()) + " " + names[second]
    places = vocabulary(rng, count)
    for family in np.array_split(np.arange(count // 6), np.sort(rng.integers(count // 6, size=8))):
        stem, start = f"{rng.choice(names)} {rng.choice(['fund', 'no', 'unit'])}", rng.integers(300)
        marks = (start + family).astype(str) if rng.random() < 0.7 else places[family]
        names[family] = [f"{stem} {mark}" for mark in marks]
    names += " " + rng.choice(np.array(list(forms), object), count)

    def spoil(row):
        *words, form = row["name"].split()
        if rng.random() < 0.3:
            words[0] = mistyped(rng, words[0])
        return {"name": " ".join([*words, rng.choice([form, forms[form], forms[form], ""])])}

    return with_duplicates(rng, pd.DataFrame({"name": names}), share, spoil)


def products(count, share=0.3, seed=0):
    """Lines of related models, which shops describe in their own words."""
    rng = np.random.default_rng(seed)
    brands, words = vocabulary(rng, count // 30 + 5), vocabulary(rng, 600, (1, 2))
    rows = []
    while len(rows) < count:
        brand, line = skewed(rng, brands, 1)[0], list(skewed(rng, words, rng.integers(3, 8)))
        stem, price = "".join(rng.choice(list("abcdhkmstx"), 2)), rng.lognormal(4, 1)
        for number in rng.integers(100, 3000) + 10 * rng.permutation(30)[: rng.geometric(0.4)]:
            title = " ".join([brand, *line, rng.choice(words[:12]), f"{stem}-{number}"])
            rows.append({"title": title, "brand": brand, "price": price * rng.lognormal(0, 0.2)})

    def spoil(row):
        *kept, model = (word for word in row["title"].split() if rng.random() < 0.8 or "-" in word)
        model = rng.choice([model, model.replace("-", ""), model.replace("-", " "), ""])
        title = " ".join([*kept, *skewed(rng, words, rng.integers(4)), model])
        return {**row, "title": title, "price": row["price"] * rng.lognormal(0, 0.15)}

    table, entities = with_duplicates(rng, pd.DataFrame(rows), share, spoil)
    return table.assign(price=table["price"].round(2)), entities


def editions(count, share=0.15, seed=0):
    """Names of yearly events. Every word is common, and only the year tells most of them apart."""
    rng = np.random.default_rng(seed)
    places, kinds = vocabulary(rng, count // 10), vocabulary(rng, 12)
    drawn = zip(
        skewed(rng, places, count),
        skewed(rng, kinds, count),
        rng.integers(1950, 2020, count),
        strict=True,
    )
    names = dict.fromkeys(
        f"{year} {place} national {kind} championship" for place, kind, year in drawn
    )

    def spoil(row):
        year, *words = row["name"].split()
        words[rng.choice([1, 3])] = rng.choice(["cup", "open", "finals", "the", ""])
        words[0] = mistyped(rng, words[0]) if rng.random() < 0.2 else words[0]
        return {"name": " ".join([*words, year])}

    return with_duplicates(rng, pd.DataFrame({"name": list(names)}), share, spoil)


def embeddings(count, share=0.5, seed=0):
    """A column of vectors on a few topics, and a category that says nothing."""
    rng = np.random.default_rng(seed)
    centres = 0.5 * rng.normal(size=(20, 64))[rng.integers(20, size=count)]
    rows = pd.DataFrame({"vector": list(centres + rng.normal(size=(count, 64)))})
    table, entities = with_duplicates(rng, rows, share, lambda row: row)
    noisy = np.stack(table["vector"]) + 0.7 * rng.normal(size=(len(table), 64))
    channels = rng.choice(["web", "app", "phone"], len(table))
    return pd.DataFrame({"vector": list(noisy), "channel": channels}), entities
