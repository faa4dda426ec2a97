"""Search at a stated recall: entries in lists, of which a query visits only the promising ones.

``lists`` groups the entries, ``rules`` says how many lists a recall needs, and ``partitions``
learns both. ``probe`` takes queries through the lists, for the searches of ``probed``.
"""
