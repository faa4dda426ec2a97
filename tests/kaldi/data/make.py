"""Have Kaldi write the files in this folder: python make.py FOLDER_OF_KALDI_BINARIES

They came from Kaldi 5.5.1172. The inputs are random: 12 speakers with 2 to 4 vectors each.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

import cdm

HERE = Path(__file__).parent
COMMANDS = """
copy-vector ark:input.txt ark,scp:vectors.ark,vectors.scp
copy-vector ark:input.txt ark,t,scp:vectors.text.ark,vectors.text.scp
ivector-mean ark:vectors.ark mean.text.vec
ivector-mean --binary=true ark:vectors.ark mean.vec
ivector-compute-lda --dim=3 ark:vectors.ark ark:utt2spk transform.mat
copy-matrix --binary=false transform.mat transform.text.mat
ivector-subtract-global-mean mean.vec ark:vectors.ark ark:centred.tmp
transform-vec transform.mat ark:centred.tmp ark:projected.tmp
ivector-normalize-length ark:projected.tmp ark:transformed.ark
ivector-compute-plda ark:spk2utt ark:vectors.ark plda
ivector-copy-plda --binary=false plda plda.text
ivector-mean ark:spk2utt ark:vectors.ark ark:speakers.ark ark:num_utts.ark
ivector-mean ark:spk2utt ark:vectors.ark ark:speakers.ark ark,t:num_utts.text.ark
SCORE plda ark:speakers.ark ark:vectors.ark trials scores
SCORE --simple-length-normalization=true plda ark:speakers.ark ark:vectors.ark trials scores.simple
SCORE --normalize-length=false plda ark:speakers.ark ark:vectors.ark trials scores.no_norm
SCORE ours.plda ark:speakers.ark ark:vectors.ark trials scores.ours
ivector-compute-plda ark:spk2utt ark:transformed.ark transformed.plda
ivector-subtract-global-mean mean.vec ark:speakers.ark ark:centred.tmp
transform-vec transform.mat ark:centred.tmp ark:projected.tmp
ivector-normalize-length ark:projected.tmp ark:speakers.tmp
SCORE transformed.plda ark:speakers.tmp ark:transformed.ark trials scores.sre16
ivector-adapt-plda plda ark:domain.txt adapted.plda
SCORE adapted.plda ark:speakers.ark ark:vectors.ark trials scores.adapted
""".replace("SCORE", "ivector-plda-scoring --num-utts=ark:num_utts.ark")


def write(name, lines):
    (HERE / name).write_text("".join(f"{' '.join(map(str, line))}\n" for line in lines))


def main(binaries):
    rng = np.random.default_rng(0)
    spk2utt = {f"s{s:02}": [f"s{s:02}-u{u}" for u in range(2 + s % 3)] for s in range(12)}
    vectors = {}
    for utterances in spk2utt.values():
        centre = 1 + 2 * rng.normal(size=4)
        vectors |= {key: (centre + rng.normal(size=4)).round(3) for key in utterances}
    vectors["s00-u0"][0] = 1  # Kaldi prints it with no decimal point
    write("input.txt", ([key, "[", *vector, "]"] for key, vector in vectors.items()))
    write("spk2utt", ([speaker, *keys] for speaker, keys in spk2utt.items()))
    write("utt2spk", ([key, speaker] for speaker, keys in spk2utt.items() for key in keys))
    write("trials", ([speaker, key] for speaker in list(spk2utt)[:3] for key in list(vectors)[:12]))
    domain = (rng.normal(size=(30, 4)) * [6, 1, 4, 0.5] - 1).round(3)
    write("domain.txt", ([f"d{row:02}", "[", *vector, "]"] for row, vector in enumerate(domain)))
    ours = cdm.GaussianCDM(shrinkage=0.3, length_norm="kaldi", calibrate=False)
    ours.fit(list(vectors.values()), [key[:3] for key in vectors])
    cdm.kaldi.write_plda(ours, HERE / "ours.plda")
    for command in COMMANDS.strip().splitlines():
        program, *arguments = command.split()
        subprocess.run([Path(binaries).resolve() / program, *arguments], cwd=HERE, check=True)
    for scratch in HERE.glob("*.tmp"):
        scratch.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
