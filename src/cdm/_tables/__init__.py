"""The one reader of tables: frames, Arrow tables, dicts, arrays and lists."""
