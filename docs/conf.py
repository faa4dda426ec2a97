"""Sphinx settings: Markdown pages, guides from examples/, and the API from docstrings."""

import re
import textwrap
from pathlib import Path

from sphinx_gallery.sorting import ExplicitOrder

RESULTS = Path(__file__).parent / "results"
GUIDES = [
    "find_duplicates",
    "link_two_tables",
    "review_and_teach",
    "group_photos",
    "route_intents",
    "verify_speakers",
    "who_spoke_when",
    "glass_evidence",
    "one_shot_characters",
    "search_a_million",
]

project = "cdm"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
html_title = "cdm"
html_show_copyright = False
default_role = "py:obj"
myst_heading_anchors = 3
myst_enable_extensions = ["deflist"]
napoleon_use_ivar = True
napoleon_use_rtype = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    # Methods of the library's private base classes belong here; scikit-learn's own do not.
    "inherited-members": "BaseEstimator,TransformerMixin,ClassifierMixin,ClusterMixin,"
    "ClassNamePrefixFeaturesOutMixin,_SetOutputMixin,_MetadataRequester,object",
    "exclude-members": ",".join(
        f"set_{method}_request"
        for method in ("fit", "partial_fit", "predict", "predict_proba", "score", "transform")
    ),
}
suppress_warnings = ["config.cache"]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "guides",
    "ignore_pattern": rf"(?:^|[/\\])(?!(?:{'|'.join(GUIDES)})\.py)\w+\.py$",
    "within_subsection_order": ExplicitOrder([f"{guide}.py" for guide in GUIDES]),
    # The data is not distributed, so the scripts are not run here.
    "plot_gallery": "False",
    "remove_config_comments": True,
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
}


def with_results(app, page: str, source: list[str]) -> None:
    """Put what tools/record_guides.py kept of each cell after its code."""
    if (guide := page.removeprefix("guides/")) not in GUIDES:
        return
    outputs = iter((RESULTS / f"{guide}.txt").read_text(encoding="utf-8").split("# %%\n"))

    def followed(code: re.Match) -> str:
        text = code[0]
        if printed := next(outputs):
            text += ".. code-block:: none\n    :class: sphx-glr-script-out\n\n"
            text += textwrap.indent(printed, "    ") + "\n"
        if "savefig" in code[0]:
            text += f".. image:: /results/{guide}.png\n\n"
        return text

    source[0] = re.sub(r"(?m)^\.\. code-block:: Python\n(?:(?: .*)?\n)+", followed, source[0])


def setup(app) -> None:
    app.connect("source-read", with_results)
