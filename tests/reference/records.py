"""Words, comparators and the score of two records, in plain Python."""

import math
import re
from collections import Counter
from dataclasses import dataclass

EQUAL, SLIP, PART, FIRST_GRADE, CLASHING_SLIP, UNLIKE, MISSING = 0, 1, 2, 3, 7, 12, 13
SUMS = ["found", "lost", "lost numbers", "found rare", "lost rare", "found codes", "information"]
_LETTER = "A-Za-z\x80-\u2e7f"
_INNER = (
    rf"'(?=[0-9{_LETTER}])|(?<=[0-9])[-./](?=[{_LETTER}])|(?<![0-9])-(?=[0-9])"
    r"|(?<=[0-9])\.(?=[0-9])"
)
_WORD = re.compile(
    rf"((?:(?<![^ ])-(?=[0-9]))?)([0-9{_LETTER}](?:[0-9{_LETTER}]|{_INNER})*)|([\u2e80-\U0010ffff])"
)


def words(text):
    found, place = [], 0
    while match := _WORD.search(text, place):
        minus, body, dense = match.groups()
        place = match.end()
        if dense:
            found.append(dense)
            continue
        body = re.sub(r"['/-]|\.(?![0-9])", "", body)
        word = minus + re.sub("[A-Z]", lambda letter: letter[0].lower(), body)
        signs = re.match("[+#-]{0,2}", text[place:])[0]
        if len(word) <= 3 and text[place + len(signs) :][:1] in ("", " ", ","):
            word, place = word + signs, place + len(signs)
        found.append(word)
    return found


def _mixed(points):
    state, mask = 0xCBF29CE484222325, 2**64 - 1
    for point in points:
        state = (state ^ point) * 0x100000001B3 & mask
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        state = (state ^ state >> shift) * factor & mask
    return state ^ state >> 31


def whole_hash(text):
    return _mixed(map(ord, text))


def hashed(text):
    return whole_hash(text) >> 32


def shared_words(first, second):
    return [(Counter(first) & Counter(second)).total(), max(len(first), len(second))]


def _without_zeros(word):
    return word.lstrip("0") or "0" if re.fullmatch("[0-9]+", word) else word


def _letters(text):
    return bytes(ord(c) if c.isascii() else 128 + ord(c) % 128 for c in text)


@dataclass(frozen=True)
class Cut:
    value: int
    words: tuple
    """In order of hash."""
    letters: bytes


def cut(text, skipped=""):
    unwanted = {_without_zeros(word) for word in cut_words(skipped)}
    kept = [word for word in words(text) if _without_zeros(word) not in unwanted]
    spelt = "".join([*map(_without_zeros, kept[:1]), *kept[1:]])
    distinct = sorted(set(map(_without_zeros, kept)), key=hashed)[:96]
    value = _mixed(map(ord, spelt)) | 1 if spelt else 0
    return Cut(value, tuple(distinct), _letters(spelt) if len(spelt) <= 255 else b"")


def cut_words(text):
    return cut(text).words if text else ()


def grams(text):
    found, before = [], 0
    for word in words(text):
        own, padded = hashed(f" {word}") ^ 1, f" {word} "
        runs = [hashed(padded[i : i + 3]) for i in range(len(word))]
        found += [own, *([_mixed([before, own]) >> 32] if is_dense(word) else runs)]
        before = own
    return found


def is_dense(word):
    return word[0] >= "\u2e80"


def has_digit(word):
    return bool(re.search("[0-9]", word))


def edits(a, b):
    """The optimal string alignment distance."""
    if not (0 < len(a) <= 64 and 0 < len(b) <= 64):
        return 1000
    table = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            options = [
                table[i - 1][j],
                table[i][j - 1],
                table[i - 1][j - 1] - (a[i - 1] == b[j - 1]),
            ]
            if i > 1 and j > 1 and (a[i - 2], a[i - 1]) == (b[j - 1], b[j - 2]):
                options.append(table[i - 2][j - 2])
            table[i][j] = min(options) + 1
    return table[-1][-1]


def _abbreviates(brief, full):
    rest = iter(full)
    ends_agree = (brief[0], brief[-1]) == (full[0], full[-1])
    return (
        2 <= len(brief) <= 4
        and len(brief) < len(full)
        and ends_agree
        and all(c in rest for c in brief)
    )


def _share_in(word, rival):
    a, b = _letters(word), _letters(rival)
    shorter = min(len(a), len(b))
    if is_dense(rival) or (has_digit(word) and shorter < 4):
        return 0
    slips = 1 + (shorter >= 8)
    misspelt = shorter >= 4 and edits(a, b) <= slips
    if not has_digit(word) and (misspelt or _abbreviates(a, b) or _abbreviates(b, a)):
        return 0.8
    return 0 if a[:shorter] != b[:shorter] else 0.8 if shorter >= 3 else 0.5


def share_found(word, own, other, elsewhere):
    """``other`` is the cell of the same field or None, and ``elsewhere`` its record's words."""
    if other and (own.value == other.value or word in other.words):
        return 1
    if (len(word) >= 3 or is_dense(word)) and word in elsewhere:
        return 1
    if not (other and own.letters and other.letters) or is_dense(word):
        return 0
    if max(len(own.words), len(other.words)) > 24:
        return 0
    if len(word) >= 4 and _letters(word) in other.letters:
        return 1
    return max(
        (_share_in(word, own_rival) for own_rival in other.words if own_rival not in own.words),
        default=0,
    )


def counted(weight, share, length, rare, digit):
    found, lost = share * weight, weight * (share == 0)
    information = share * max(weight, 1.5 * length) if rare else found
    code = digit and rare and length >= 4
    return [
        found,
        weight - found,
        (share == 0) * digit,
        found * rare,
        lost * rare,
        found * code,
        information,
    ]


def _by_edits(count, a, b):
    longer = max(len(a.letters), len(b.letters))
    return max(1 - 1.5 * count / longer, 0) if longer >= 3 else 0


def _fifth(likeness):
    return int(5 - 5 * likeness) if likeness > 0.2 else 4


def text_level(a, b, sums):
    covered = [own[0] / (own[0] + own[1] + 1e-9) for own in sums]
    count, clash = edits(a.letters, b.letters), min(own[2] for own in sums) > 0
    likeness = max(math.sqrt(math.prod(covered)), _by_edits(count, a, b))
    if count == 1 and max(len(a.letters), len(b.letters)) >= 3:
        return CLASHING_SLIP if clash else SLIP, likeness
    if max(covered) > 0.99 > min(covered):
        return PART, likeness
    fifth = _fifth(likeness)
    return UNLIKE if fifth == 4 else fifth + (8 if clash else FIRST_GRADE), likeness


def code_level(a, b):
    short, long = sorted([a.letters, b.letters], key=len)
    likeness = _by_edits(count := edits(short, long), a, b)
    if count == 1 and len(long) >= 3:
        return SLIP, likeness
    if len(short) >= 4 and short in long:
        return PART, max(likeness, 0.8)
    return UNLIKE if _fifth(likeness) >= 3 else FIRST_GRADE + _fifth(likeness), likeness


def measured_level(a, b, x, y, kind, step):
    if kind == "vector":
        cosine = sum(p * q for p, q in zip(x, y, strict=True))
        grades = math.atanh(min(max(cosine, 0), 1 - 1e-12)) / step - 1
    else:
        used = 1 if kind == "date" else len(x)
        grades = -math.log(math.dist(x[:used], y[:used]) ** 2 + 1e-300) / (2 * step)
    grades = grades if grades > 0 else 0
    likeness = grades**2 / (grades**2 + 9)
    one_slip = min(len(a.letters), len(b.letters)) >= 3 and edits(a.letters, b.letters) == 1
    if one_slip and grades < {"date": 4.5, "number": 1}.get(kind, 0):
        return SLIP, max(likeness, _by_edits(1, a, b))
    if kind == "date" and grades < 4.5:
        agreeing = sum(p == q for p, q in zip(x[1:], y[1:], strict=True))
        if agreeing == 2 or (x[1], x[2], x[3]) == (y[1], y[3], y[2]):
            return PART, max(likeness, 0.5)
    return UNLIKE - 1 - int(min(grades, 8)) if grades else UNLIKE, likeness


def compare(left, right, kinds, steps, relevance, unit, weigh, chance_of):
    """A record has a text and numbers for each field. ``weigh(word)`` is a weight and its rarity.

    The result is each field's level, likeness and chance, and the sums of both sides.
    """
    sides = [[own if (own := cut(text)).value else None for text, _ in r] for r in (left, right)]
    everywhere = [{word for own in side if own for word in own.words} for side in sides]
    outcomes, totals = [], [[0.0] * len(SUMS) for _ in sides]
    for f, kind in enumerate(kinds):
        cells, sums = (sides[0][f], sides[1][f]), [[0.0] * len(SUMS) for _ in sides]
        for side, (own, other) in enumerate([cells, cells[::-1]]):
            for word in own.words if own and kind == "text" else ():
                share = share_found(word, own, other, everywhere[1 - side])
                if share or other:
                    weight, rare = weigh(word)
                    more = counted(weight, share, min(len(word), 255), rare, has_digit(word))
                    sums[side] = [a + b for a, b in zip(sums[side], more, strict=True)]
        level, likeness = _level(cells, left[f][1], right[f][1], kind, steps[f], sums)
        for side, own in enumerate(cells if kind != "text" and level != MISSING else ()):
            first, share = own.words[0], likeness * (level != UNLIKE)
            flags = (weigh(first)[1], has_digit(first)) if kind == "code" else (False, False)
            sums[side] = counted(
                min(-math.log(chance_of(own.value)), unit), share, len(own.letters), *flags
            )
        outcomes.append(
            (level, likeness, max(chance_of(c.value) for c in cells) if level < UNLIKE else 1)
        )
        damping = relevance[f] / math.hypot(1, max(own[0] + own[1] for own in sums) / (8 * unit))
        for total, own in zip(totals, sums, strict=True):
            for k, name in enumerate(SUMS):
                total[k] += own[k] * (1 if name == "information" else damping)
    return outcomes, totals


def _level(cells, x, y, kind, step, sums):
    if not all(cells):
        return MISSING, 0
    if cells[0].value == cells[1].value:
        return EQUAL, 1
    if kind == "category":
        return UNLIKE, 0
    if kind in ("text", "code"):
        return text_level(*cells, sums) if kind == "text" else code_level(*cells)
    return measured_level(*cells, x, y, kind, step)


def nats(levels, chances, same, different, linked, rates):
    alone = [
        max(chances[f] * (own < UNLIKE), different[f][own] * (own != EQUAL))
        for f, own in enumerate(levels)
    ]
    agreeing = [(f, 14 * place + levels[f]) for place, f in enumerate(linked) if levels[f] < UNLIKE]
    raised = list(alone)
    for rarer, a in agreeing:
        for field, b in agreeing:
            rate, related, both = rates[a][b]
            if rate > 0:
                if levels[rarer] != EQUAL:
                    rate *= different[rarer][levels[rarer]] / alone[rarer]
                raised[field] = max(
                    raised[field], min(max(rate, related / (both + alone[rarer])), 1)
                )
    for place, field in enumerate(linked):
        if levels[field] == UNLIKE:
            expected = [
                rates[a][14 * place + EQUAL][0]
                * (1 if levels[f] == EQUAL else different[f][levels[f]] / alone[f])
                for f, a in agreeing
            ]
            raised[field] *= 1 - min(max(expected, default=0), 0.9)
    return [
        0 if own == MISSING else math.log(same[f][own] / raised[f]) for f, own in enumerate(levels)
    ]


def together(levels, each_nats, totals, doubts):
    seen, against = {}, {}
    for own, evidence, total, doubt in zip(levels, each_nats, totals, doubts, strict=True):
        for a, b in ((a, b) for a in range(len(own)) for b in range(len(own)) if own[a] < UNLIKE):
            key = 14 * a + own[a], 14 * b + own[b]
            seen[key] = seen.get(key, 0) + 1
            against[key] = against.get(key, 0) + (1 if total < evidence[a] + evidence[b] else doubt)
    return seen, against


def score(levels, likeness, sums, evidence, model):
    """``model`` has the attributes of the library's `Overall`."""
    least = dict(
        zip(SUMS, (min(a, b) / model.unit for a, b in zip(*sums, strict=True)), strict=True)
    )
    present = [f for f, own in enumerate(levels) if own != MISSING]
    fields = math.asinh((sum(evidence) - model.shift) / 3)
    traits = [
        fields,
        min(fields, 0),
        *(
            sum(model.shares[f] * likeness[f] ** power for f in present)
            / (0.05 + sum(model.shares[f] for f in present))
            for power in (1, 3)
        ),
        max(own[0] / (own[0] + own[1] + 0.05 * model.unit) for own in sums),
        min(least["found"], 1),
        math.log1p(least["found rare"]),
        math.log1p(least["found codes"]),
        min(least["information"], 2),
        -math.log1p(least["lost"]),
        -math.log1p(least["lost rare"]),
        -math.log1p(2 * least["lost numbers"] * model.unit),
        -math.log1p(sum(max(-own, 0) for own in evidence) / 2),
    ]
    guess = model.offset + sum(w * t for w, t in zip(model.weights, traits, strict=True))
    guess = model.knee * math.log1p(guess / model.knee) if guess > 0 else guess
    odds = model.gain * guess + model.lift
    odds += sum(w * t for w, t in zip(model.corrections, traits, strict=True))
    for f, terms in enumerate(model.terms):
        odds += terms[levels[f]] + terms[14] * evidence[f] + terms[15] * likeness[f]
    birth = model.households.field
    others = [own for f, own in enumerate(levels) if f != birth]
    if birth >= 0 and FIRST_GRADE <= levels[birth] <= UNLIKE and UNLIKE in others:
        odds = -math.log(math.exp(-odds) + math.exp(-model.households.most_log_odds))
    held = min(max((max(own[6] + own[1] for own in sums) / model.unit - 0.5) / 0.3, 0), 1)
    result = held * (odds - model.prior_log_odds) + (1 - held) * sum(evidence)
    vetoed = any(
        key and FIRST_GRADE <= own <= UNLIKE for key, own in zip(model.keys, levels, strict=True)
    )
    return min(result, 0) - 100 if vetoed else result


def closeness_by_keys(query, entries):
    """Each entry's cosine with the query, up to a factor. A row is a dict of keys and weights."""

    def worth(key):
        return (
            math.log((len(entries) + 10) / max(sum(key in own for own in entries), 2)) ** 2 + 0.01
        )

    return [
        sum(query[key] * own[key] * worth(key) for key in own if key in query)
        / math.sqrt(1e-9 + sum(weight**2 * worth(key) for key, weight in own.items()))
        for own in entries
    ]
