"""Sphinx settings: the manual's Markdown pages, and the API reference from docstrings."""

project = "cdm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "cdm"
html_show_copyright = False
default_role = "py:obj"
myst_heading_anchors = 3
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
