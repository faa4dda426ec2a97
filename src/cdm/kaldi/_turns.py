"""From the overlapping segments of one channel to the turns of its speakers."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

# Segments that are this close, in seconds, touch.
_TOUCHING = 1e-6


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str


def turns_of(segments: list[Turn]) -> list[Turn]:
    """In order of time, to the millisecond. Every segment's speaker has a turn within it."""
    turns = _rounded(_one_at_a_time(segments))
    by_speaker = defaultdict(list)
    for turn in turns:
        by_speaker[turn.speaker].append(turn)

    def is_heard(segment: Turn) -> bool:
        own = by_speaker[segment.speaker]
        earlier = bisect_left(own, segment.end, key=lambda turn: turn.start)
        return earlier > 0 and own[earlier - 1].end > segment.start

    return sorted(turns + [own for own in set(_rounded(segments)) if not is_heard(own)])


def _one_at_a_time(segments: list[Turn]) -> list[Turn]:
    waiting = sorted(segments)
    turns = [heapq.heappop(waiting)]
    while waiting:
        last, turn = turns[-1], heapq.heappop(waiting)
        if turn.start > last.end + _TOUCHING:
            turns.append(turn)
        elif turn.speaker == last.speaker:
            turns[-1] = last._replace(end=max(last.end, turn.end))
        elif turn.end > last.start:
            if inside := turn.end < last.end:
                heapq.heappush(waiting, last._replace(start=turn.end))
            change = max(turn.start if inside else (turn.start + last.end) / 2, last.start)
            turns[-1:] = last._replace(end=change), turn._replace(start=change)
    return turns


def _rounded(turns: list[Turn]) -> list[Turn]:
    rounded = (Turn(round(start, 3), round(end, 3), speaker) for start, end, speaker in turns)
    return [turn for turn in rounded if turn.end > turn.start]
