"""A call of a few rows, from the array to the answer without the interpreter.

Setting up forms and sinks takes longer than such a call's arithmetic. A *desk* keeps them set up,
around buffers that each call writes its rows into. It runs the steps, forms and walkers that a
batch does, and so gives the same scores. It answers None for a row that needs an error, a warning
or a discount, and the caller then takes the general way.

``intake`` reads, checks and encodes the rows, and ``desk`` scores them. ``picking`` answers from a
small matrix of scores.
"""
