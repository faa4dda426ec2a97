"""Search at a stated recall: entries in lists, of which a query visits only the promising ones.

``centres`` groups the entries and ``blocks`` lays their sketches out. ``rehearsal`` watches sampled
queries, from which ``rules`` learns when a query may stop. ``partitions`` keeps all that true as
entries come and go, and ``probed`` searches with it.
"""
