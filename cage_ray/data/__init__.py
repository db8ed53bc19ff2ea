"""The question table: its schema, readers, catalogue and templates."""
