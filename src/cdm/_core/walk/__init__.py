"""One query's way to its best entries, in three steps that each read more bytes of fewer entries.

``sketches``  a bit for each dimension of an entry, which gives an estimate of its score
``lists``     the sketches of a gallery in blocks, list by list
``finalists`` 8-bit codes, which give a bound, and then the exact scores
``walker``    the order of the lists, and when to stop
``batch``     many queries, each by itself
"""
