"""The measures of text and tables that format 2 could hold. They only score, and never change."""
