"""From a Kaldi model, an archive and a trial list to scores, metrics and a DET plot.

Usage: python kaldi_trials.py [PLDA VECTORS TRIALS]

The vectors must have been through the recipe's mean and transform. Without arguments, files are
simulated first. The results go to the current folder.
"""

import sys
from pathlib import Path

import numpy as np

import cdm
from cdm import kaldi


def simulate() -> tuple[str, str, str]:
    rng = np.random.default_rng(0)
    speakers = np.arange(400).repeat(6)
    X = 1.4 * rng.normal(size=(400, 20))[speakers] + rng.normal(size=(len(speakers), 20))
    model = cdm.GaussianCDM(shrinkage=0, length_norm="kaldi", calibrate=False)
    kaldi.write_plda(model.fit(X[:1200], speakers[:1200]), "simulated.plda")
    kaldi.write_vectors("simulated.ark", [f"utt{i}" for i in range(1200, 2400)], X[1200:])
    with Path("simulated.trials").open("w") as file:
        for i in range(1200, 2380):
            for j in range(i + 1, i + 20):
                file.write(f"utt{i} utt{j} {'' if speakers[i] == speakers[j] else 'non'}target\n")
    return "simulated.plda", "simulated.ark", "simulated.trials"


def main(plda: str, vectors: str, trial_list: str) -> None:
    measure = kaldi.read_plda(plda)
    keys, X = kaldi.read_vectors(vectors)
    trials = kaldi.read_trials(trial_list, keys)
    scores = measure.similarity(X, pairs=trials.pairs)
    kaldi.write_scores("scores.txt", trials, scores)
    print(f"Wrote {len(trials):,} scores to scores.txt")

    if trials.same is None:
        print("The trials have no labels, so there are no metrics.")
        return
    print(f"  equal error rate        {cdm.metrics.eer(trials.same, scores):.2%}")
    print(f"  minimum detection cost  {cdm.metrics.min_dcf(trials.same, scores, prior=0.01):.3f}")
    print(f"  Cllr                    {cdm.metrics.cllr(trials.same, scores):.3f}")
    cdm.plot.det(trials.same, scores).figure.savefig("det.png", dpi=110)
    print("Saved det.png")


if __name__ == "__main__":
    if len(sys.argv) not in (1, 4):
        sys.exit(__doc__)
    main(*(sys.argv[1:] or simulate()))
