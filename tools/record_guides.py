"""Run the guides on their real data, and keep what they print and draw in docs/results.

Usage: python tools/record_guides.py DATA [GUIDE ...]

DATA is the folder that docs/data.md describes. The manual shows these records, so it can be built
without the data.
"""

import io
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "docs" / "results"
# Between the outputs of two cells.
SEPARATOR = "# %%\n"
INPUTS = {
    "find_duplicates": ["records/chicago_sites.csv"],
    "link_two_tables": ["records/abt_buy.csv"],
    "review_and_teach": ["records/patstat.csv.gz"],
    "group_photos": ["unseen/lfw_dlib.npz"],
    "route_intents": ["unseen/clinc150.npz"],
    "verify_speakers": ["unseen/librispeech_mfcc.npz"],
    "who_spoke_when": ["kaldi/resnet101", "kaldi/ES2005a"],
    "glass_evidence": ["unseen/glass.npz"],
    "one_shot_characters": ["unseen/omniglot.npz"],
    "search_a_million": ["words/en.npy", "words/de.npy", "words/ru.npy"],
}


def record(guide: str, data: Path) -> None:
    script, outputs = ROOT / "examples" / f"{guide}.py", []
    sys.argv, names = [script.name, *(str(data / own) for own in INPUTS[guide])], {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for cell in script.read_text(encoding="utf-8").split(SEPARATOR):
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(cell, script, "exec"), names)
            outputs.append(printed.getvalue())
        shutil.copy(f"{guide}.png", RESULTS)
        names.clear()
    (RESULTS / f"{guide}.txt").write_text(SEPARATOR.join(outputs), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    data = Path(sys.argv[1]).resolve()
    for guide in sys.argv[2:] or INPUTS:
        record(guide, data)
