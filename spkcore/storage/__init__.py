"""The file format of stored records, its migrations, atomic writes, and the rule that protects users' files."""
