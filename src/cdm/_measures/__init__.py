"""The measures, one a file. Their public names are exported by ``cdm`` itself."""
