"""The records that a file may hold. No other class can be named by one.

A tag never changes. Its record's fields are listed in docs/format.md; when they change, the version
goes up, and the reader learns to convert the earlier one. Modules are imported only when met.
"""

TAGS: dict[str, tuple[int, str]] = {
    "gallery": (1, "_gallery.state.State"),
    "labels": (1, "_gallery.labels.EntryLabels"),
    "index": (1, "_index.index.Index"),
    "gaps": (1, "_index.gaps.Gaps"),
    "ledger": (1, "_gallery.ledger.Ledger"),
    "partitions": (2, "_engine.partitions.partitions.Partitions"),
    "centres": (2, "_engine.partitions.centres.Centres"),
    "blocks": (1, "_engine.partitions.blocks.Blocks"),
    "rules": (2, "_engine.partitions.rules.Rules"),
    "table": (1, "_engine.store.Store"),
    "items": (1, "_engine.items.Items"),
    "estimator": (1, "_storage.estimators.Saved"),
    "frozen": (1, "_storage.estimators.Frozen"),
    "columns": (1, "_util.columns.Columns"),
    "calibration": (1, "_calibration.calibration.Calibration"),
    "curve": (1, "_calibration.calibration.Curve"),
    "score map": (1, "_calibration.score_map.ScoreMap"),
    "usual rows": (1, "_base.usual_rows.UsualRows"),
    # Scorers
    "gaussian": (1, "_measures.gaussian.scorer.GaussianScorer"),
    "mixture": (1, "_measures.mixture.scorer.MixtureScorer"),
    "bernoulli": (1, "_measures.conjugate.bernoulli.scorer.BernoulliScorer"),
    "multinomial": (1, "_measures.conjugate.multinomial.scorer.MultinomialScorer"),
    "normal-gamma": (1, "_measures.conjugate.normal_gamma.scorer.NormalGammaScorer"),
    "compression": (1, "_measures.compression.scorer.CompressionScorer"),
    "quadratic": (1, "_measures.pairs.scorer.QuadraticScorer"),
    "posterior": (1, "_measures.tasks.posterior.scorer.PosteriorScorer"),
    "feature": (1, "_measures.tasks.feature.scorer.FeatureScorer"),
    "local": (1, "_measures.tasks.local.scorer.LocalScorer"),
    "family": (1, "_measures.compose.family.scorer.FamilyScorer"),
    "cohort": (1, "_measures.compose.cohort.scorer.CohortScorer"),
    "preprocessed": (1, "_measures.compose.preprocessed.scorer.PreprocessedScorer"),
    "cosine": (1, "_measures.cosine.scorer.CosineScorer"),
    "projected cosine": (1, "_measures.cosine.projected.ProjectedCosineScorer"),
    "sparse cosine": (1, "_measures.cosine.sparse_scorer.SparseCosineScorer"),
    "grams": (1, "_measures.cosine.text.GramScorer"),
    "records": (1, "_measures.records.scorer.RecordScorer"),
    "on features": (1, "_measures.network.scorer.MappedScorer"),
    "fused": (2, "_measures.compose.fused.scorer.FusedScorer"),
    "smoothed": (1, "_measures.compose.smoothed.scorer.SmoothedScorer"),
    # Their parts
    "field": (1, "_measures.records.fields.Field"),
    "date style": (1, "_tables.dates.DateStyle"),
    "field rarity": (1, "_measures.records.rarity.Rarity"),
    "frequencies": (1, "_measures.records.rarity.Frequencies"),
    "agreement": (1, "_measures.records.agreement.Agreement"),
    "overall": (1, "_measures.records.overall.Overall"),
    "blocking": (1, "_graph.blocking.Blocking"),
    "households": (1, "_measures.records.households.Households"),
    "scaling": (1, "_measures.network.maps.Scaling"),
    "network": (1, "_measures.network.maps.Network"),
    "ranks": (1, "_measures.network.maps.Ranks"),
    "kernel": (1, "_measures.network.maps.Kernel"),
    "strength": (1, "_measures.compose.smoothed.scorer.Strength"),
    "gaussian space": (1, "_measures.gaussian.space.GaussianSpace"),
    "gaussian model": (1, "_measures.gaussian.model.GaussianModel"),
    "low-rank projection": (1, "_measures.gaussian.model.LowRankProjection"),
    "origin": (1, "_measures.gaussian.scorer.Origin"),
    "estimate": (1, "_measures.gaussian.estimate.Estimate"),
    "shrinkage": (1, "_measures.gaussian.shrinkage.Shrinkage"),
    "chosen shrinkage": (1, "_measures.gaussian.shrinkage.ChosenShrinkage"),
    "fisher features": (1, "_measures.gaussian.scorer.FisherFeatures"),
    "vector transform": (1, "kaldi._transform.VectorTransform"),
    "discriminant": (1, "_measures.tasks.posterior.discriminant.Discriminant"),
    "categories": (1, "_measures.tasks.feature.levels.Categories"),
    "bins": (1, "_measures.tasks.feature.levels.Bins"),
    "local space": (1, "_measures.tasks.local.scorer.LocalSpace"),
    "local training": (1, "_measures.tasks.local.scores.Training"),
    # Training that can resume
    "stream": (1, "_measures.gaussian.training.Stream"),
    "settings": (1, "_measures.gaussian.settings.Settings"),
    "summary": (1, "_measures.gaussian.summary.Summary"),
    "statistics": (1, "_measures.gaussian.statistics.ClassStatistics"),
    # Clustering
    "collection": (1, "_clustering.collection.Collection"),
    "knowledge": (1, "_graph.knowledge.Knowledge"),
    "weighed pairs": (1, "_clustering.grouping.WeighedPairs"),
    # Classifiers
    "neighbours": (1, "_neighbors.voting.Neighbours"),
    "batches": (1, "_neighbors.voting.Batches"),
    "reconstruction": (1, "_reconstruction.factorisation.Reconstruction"),
    "style model": (1, "_batches.model.StyleModel"),
    # What only files of format 2 bring in
    "text": (1, "_storage.format2.text.TextScorer"),
    "tokens": (1, "_storage.format2.tokens.Tokens"),
    "rarity": (1, "_storage.format2.text.Rarity"),
    "text and fields": (1, "_storage.format2.table.TableScorer"),
}

# What makes today's record from the fields of an earlier version.
EARLIER: dict[tuple[str, int], str] = {
    ("fused", 1): "_storage.format2.table.fused",
    **{
        (tag, 1): "_storage.format2.partitions.dropped"
        for tag in ("partitions", "centres", "rules")
    },
}
# Fields that earlier files hold and that nothing reads any more, by tag.
RETIRED = {("gallery", "warned")}
